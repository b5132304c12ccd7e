"""Fit a peak to each of a batch of spectra, some of which have dead channels or no data."""

import numpy as np

import fmlm


def peak(wavelength, height, centre, width, baseline):
    return baseline + height / (1 + ((wavelength - centre) / width) ** 2)


rng = np.random.default_rng(0)
wavelength = np.linspace(500, 560, 120)
truth = rng.uniform([50, 515, 2, 5], [200, 545, 5, 20], (2000, 4))
spectra = np.array([peak(wavelength, *row) for row in truth]) + rng.normal(0, 3, (2000, 120))
floor, tops = np.median(spectra, axis=1), wavelength[spectra.argmax(axis=1)]
starts = np.column_stack([spectra.max(axis=1) - floor, tops, np.full(2000, 3), floor])
spectra[:, 40] = np.nan  # a dead channel
spectra[7] = np.nan  # a lost spectrum

fits = fmlm.curve_fit_many(peak, wavelength, spectra, starts, bounds=(0, np.inf), nan_policy="omit")

good = fits.success
print(f"fitted: {good.sum()}")
for row in np.flatnonzero(~good):
    print(f"spectrum {row}: {fits.message(row)}")
error = fits.params[good, 1] - truth[good, 1]
print(f"RMS error of the centres: {np.sqrt(np.mean(error**2)):.3f}")
print(f"share within one standard error: {np.mean(np.abs(error) < fits.stderr[good, 1]):.2f}")
