def test_more_data_narrow_a_wrong_band_unless_error_is_embedded(case):
    figures = case("exponential")
    ignored, embedded = figures["none"], figures["embedded"]
    # Four times the data halve the band, and leave the error as it was.
    assert 0.35 < ignored[200]["sd"] / ignored[50]["sd"] < 0.65
    assert ignored[200]["error"] > 10 * ignored[200]["sd"]
    for count in (50, 200):
        assert ignored[count]["converged"]
        assert ignored[count]["truth_covered"] < 0.25
        assert "model_error_ignored" in ignored[count]["findings"]
        assert embedded[count]["converged"]
        assert embedded[count]["truth_covered"] >= 0.95
        assert embedded[count]["sd"] < 2 * embedded[count]["error"]
