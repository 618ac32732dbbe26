import numpy as np
import pytest
from building import FINE_WAVELENGTHS, braces, command, read_map, read_record, write_envi
from scipy.optimize import brentq

import unmix

NAMES, DENSITIES = ("clay", "salt", "basalt"), np.array([1.0, 1.6, 0.5])
_nm = FINE_WAVELENGTHS
ALBEDOS = np.array(
    [
        0.95 - 0.15 * np.exp(-(((_nm - 2200) / 40) ** 2)),
        0.98 - 0.4 * np.exp(-(((_nm - 2400) / 70) ** 2)),
        np.linspace(0.5, 0.65, 60),
    ]
)


def reflectance(albedo, incidence=30, emergence=0):
    """From Chandrasekhar's H function in Hapke's approximation, relative to a surface that absorbs nothing."""

    def bidirectional(w):
        h = [(1 + 2 * mu) / (1 + 2 * mu * np.sqrt(1 - w)) for mu in np.cos(np.radians([incidence, emergence]))]
        return w * h[0] * h[1]

    return bidirectional(albedo) / bidirectional(1.0)


def library(**angles):
    return unmix.Library.of(reflectance(ALBEDOS, **angles), NAMES, _nm)


def powders(count, seed=0, scatter=0.0, **angles):
    """A table of spectra, and the fractions by mass and by cross-section."""
    random = np.random.default_rng(seed)
    mass = random.dirichlet([2, 2, 2], count)
    shares = mass / DENSITIES * np.exp(random.normal(0, scatter, mass.shape))
    shares /= shares.sum(axis=1, keepdims=True)
    spectra = reflectance(shares @ ALBEDOS, **angles) + random.normal(0, 2e-4, (count, 60))
    return unmix.Library.of(spectra, [f"mix {number}" for number in range(count)], _nm), mass, shares


def known(mass, count):
    return {"name": [f"mix {number}" for number in range(count)], **dict(zip(NAMES, mass[:count].T, strict=True))}


def write_known(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


@pytest.mark.parametrize("angles", [{}, {"incidence": 60, "emergence": 20}])
def test_shares_of_cross_section_are_recovered(angles):
    table, _, shares = powders(30, **angles)
    result = unmix.solve(table, library(**angles), model="hapke", **angles)
    np.testing.assert_allclose(result.abundances, shares, atol=0.003)
    assert result.rmse.mean() == pytest.approx(2e-4, rel=0.2)
    assert result.examples[2].rmse == pytest.approx(result.rmse.max())
    assert "cross-section" in result.outputs[0].description
    assert np.abs(unmix.solve(table, library(**angles), model="linear").abundances - shares).mean() > 0.1


def test_the_albedo_is_the_root_of_the_forward_model():
    from unmix.models.hapke import Albedo

    expected = [brentq(lambda w, r=r: reflectance(w, 45, 10) - r, 0, 1) for r in (0.02, 0.4, 0.97)]
    np.testing.assert_allclose(Albedo(45, 10)(np.array([[0.02, 0.4, 0.97, -0.1, 1.2]]))[0], [*expected, 0, 1])


def test_auto_tells_powders_from_patches():
    table, _, shares = powders(30)
    assert unmix.solve(table, library(), model="auto").record["model"]["chosen"] == "hapke"
    patches = shares @ library().spectra * np.linspace(0.6, 1, 30)[:, None] + 0.003 * np.sin(_nm / 30)
    assert unmix.solve(patches, library(), model="auto").record["model"]["chosen"].startswith("linear")


def test_calibration_finds_the_weights_and_its_error_bars_hold():
    table, mass, _ = powders(400, scatter=0.08)
    result = unmix.solve(table, library(), model="auto", calibrate=known(mass, 20))
    weights = np.array(list(result.record["model"]["calibration"]["weights"].values()))
    np.testing.assert_allclose(weights / weights[0], DENSITIES, rtol=0.08)
    assert np.abs(result.abundances - mass).mean() < 0.02
    assert 0.88 < np.mean(np.abs(result.abundances - mass)[20:] <= 2 * result.uncertainty[20:]) < 0.995


def test_stored_weights_serve_a_cube(tmp_path):
    table, mass, _ = powders(12)
    spectra, samples = library().save(tmp_path / "library.csv"), table.save(tmp_path / "samples.csv")
    command(
        samples, "-e", spectra, "--calibrate", write_known(tmp_path / "known.csv", known(mass, 8)), "-o", tmp_path / "a"
    )
    others, truth, _ = powders(400, seed=1)
    cube = write_envi(tmp_path, others.spectra.reshape(20, 20, 60), wavelength=braces(_nm))
    printed = command(cube, "-e", spectra, "--calibrate", tmp_path / "a", "-o", tmp_path / "b")
    np.testing.assert_allclose(read_map(tmp_path / "b/abundances.tif").reshape(400, 3), truth, atol=0.005)
    assert "shares of mass" in printed
    assert read_record(tmp_path / "b")["model"]["calibration"] == read_record(tmp_path / "a")["model"]["calibration"]
    again = unmix.solve(cube, spectra, model=unmix.Hapke(calibrate=unmix.read_result(tmp_path / "a")))
    np.testing.assert_allclose(again.uncertainty, read_map(tmp_path / "b/uncertainty.tif"), rtol=1e-5)
    assert "must say where its rows lie" in command(
        cube, "-e", spectra, "--calibrate", tmp_path / "known.csv", "-o", tmp_path / "c", status=1
    )


def test_percent_weighings_other_spellings_and_columns_give_the_same():
    table, mass, _ = powders(12, scatter=0.05)
    plain = known(mass, 8)
    expected = unmix.solve(table, library(), model="hapke", calibrate=plain).abundances
    grams = np.linspace(3, 9, 8)
    for columns in (
        {
            "Sample": [name.upper() for name in plain["name"]],
            **{f"{n.title()} (%)": 100 * plain[n] for n in NAMES[::-1]},
        },
        {"no": range(8), **{name: grams * plain[name] for name in NAMES}, "id": plain["name"], "mg": grams},
        {"material": NAMES, **dict(zip(plain["name"], mass[:8], strict=True))},
    ):
        np.testing.assert_allclose(
            unmix.solve(table, library(), model="hapke", calibrate=columns).abundances, expected, atol=1e-6
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.pop("salt"), "no column for 'salt'"),
        (lambda table: table.update(name=list("abcdefgh")), "No row has the name"),
        (lambda table: table["name"].__setitem__(1, "mix 0"), "more than one row for 'mix 0'"),
        (lambda table: table["clay"].__setitem__(2, 15), "Row 3 adds up to"),
        (lambda table: table["clay"].__setitem__(2, -1), "negative"),
        (lambda table: table.update({key: column[:3] for key, column in table.items()}), "need 4 or more"),
        (lambda table: table.update(salt=np.zeros(8)), "No sample mixes 'salt'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(change, message):
    table, mass, _ = powders(12)
    change(columns := known(mass, 8))
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.solve(table, library(), model="hapke", calibrate=columns)


def test_results_without_a_calibration_and_weights_for_other_models_are_refused(tmp_path):
    table, mass, _ = powders(12)
    plain = unmix.solve(table, library(), model="hapke").save(tmp_path / "plain")
    with pytest.raises(unmix.UnmixError, match="hold no calibration"):
        unmix.solve(table, library(), model="hapke", calibrate=plain)
    with pytest.raises(unmix.UnmixError, match="need `model='hapke'`"):
        unmix.solve(table, library(), model="linear", calibrate=unmix.solve(table, library(), calibrate=known(mass, 8)))
