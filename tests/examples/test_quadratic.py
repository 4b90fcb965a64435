def test_model_error_is_left_over_as_data_grow(case):
    figures = case("quadratic")
    few, many = figures["counts"].values()
    assert few["converged"]
    assert many["converged"]
    assert many["sd_posterior"] < 0.65 * few["sd_posterior"]
    assert many["sd_model_error"] > 3 * many["sd_posterior"]
    assert 0.8 < many["sd_model_error"] / figures["least_error"] < 1.5
    assert many["truth_covered"] >= 0.95
