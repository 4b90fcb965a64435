# What make_data.py draws the synthetic facilities and their shots from.
TRUTH = {
    "reference_delay": 250,
    "reference_delay.spread": 0.3,
    "energy": 160,
    "energy.spread": 20,
    "pressure_order": -0.6,
    "fuel_order": 0.6,
    "oxygen_order": -1.2,
    "ignition_delay_us.noise": 0.15,
}


def test_a_population_separates_facilities_from_noise_and_predicts_new_ones(case):
    figures = case("heptane")
    pooled, population = figures["none"], figures["hierarchical"]
    assert pooled["converged"]
    assert population["converged"]
    for name, true in TRUTH.items():
        mean, sd = population["estimates"][name]
        assert abs(mean - true) < 3 * sd, name
    assert (
        pooled["estimates"]["ignition_delay_us.noise"][0] > 1.5 * TRUTH["ignition_delay_us.noise"]
    )
    assert population["new_facility"]["coverage"] > max(0.85, pooled["new_facility"]["coverage"])
    assert population["new_facility"]["log_density"] > pooled["new_facility"]["log_density"]
