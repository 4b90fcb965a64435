"""CO2 at a site is linear in the regions' fluxes. The responses to them are columns of the data."""


def anomaly(**given):
    """In ppm. Each flux NAME, in GtC a year, comes with an input `to_NAME`, in ppm per that."""
    return sum(given[f"to_{name}"] * flux for name, flux in given.items() if f"to_{name}" in given)
