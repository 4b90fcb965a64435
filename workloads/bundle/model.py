"""A small drift-flux model of a boiling rod bundle, with five closure multipliers.

It has the shape of the TRACE/BFBT problem (4 inputs, 5 multipliers, 4 void fractions) and none
of its authority. Arithmetic only, so floats, NumPy arrays and JAX arrays all pass through.
"""

LENGTH = 3.708  # m
FLOW_AREA = 9.78e-3  # m2
HEATED_AREA = 8.6  # m2
DIAMETER = 0.013  # m, hydraulic
HEIGHTS = {"void1": 0.682, "void2": 1.706, "void3": 2.730, "void4": 3.708}  # m


def saturation(pressure):
    """Liquid and vapour density (kg/m3), liquid enthalpy and latent heat (kJ/kg) at MPa."""
    return (
        961 - 74 * pressure**0.563,
        4.9 * pressure + 0.045 * pressure**2,
        762 * pressure**0.261,
        2210 - 195 * pressure**0.66,
    )


def void_fraction(
    pressure,
    flow,
    power,
    subcooling,
    liquid_htc,
    subcooled_htc,
    wall_drag,
    bundle_drag,
    vessel_drag,
):
    """Void fraction (%) at four heights, for MPa, t/h, MW and kJ/kg of inlet subcooling."""
    mass_rate = flow / 3.6
    mass_flux = mass_rate / FLOW_AREA
    heat_flux = 1e3 * power / HEATED_AREA
    liquid, vapour, outlet_enthalpy, latent = saturation(pressure)
    exit_quality = (1e3 * power / mass_rate - subcooling) / latent
    friction = 0.03 / DIAMETER * mass_flux**2 / (2e6 * liquid)  # MPa/m
    friction = friction * (1 + 0.3 * exit_quality * liquid / vapour)
    voids = {}
    for name, height in HEIGHTS.items():
        local = pressure + wall_drag * friction * (LENGTH - height)
        liquid, vapour, enthalpy, latent = saturation(local)
        heated = 1e3 * power * height / LENGTH / mass_rate
        equilibrium = (heated - subcooling + outlet_enthalpy - enthalpy) / latent
        onset = 154 * heat_flux / (mass_flux * latent) / (0.6 + 0.4 * liquid_htc)
        shifted = equilibrium + 0.3 * onset
        width = 0.012 * (0.4 + 0.6 * subcooled_htc)
        quality = (shifted + (shifted**2 + width**2) ** 0.5) / 2
        spread = 1 + 0.2 * (1 - (vapour / liquid) ** 0.5) / (0.6 + 0.4 * vessel_drag)
        drift = 0.188 * (9.81 * DIAMETER * (liquid - vapour) / vapour) ** 0.5
        drift = drift / (0.25 + 0.75 * bundle_drag) ** 0.5
        mixture = quality + (1 - quality) * vapour / liquid
        voids[name] = 100 * quality / (spread * mixture + vapour * drift / mass_flux)
    return voids
