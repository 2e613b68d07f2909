//! Figures at the precision that a benchmark can support.

/// `value` to three significant digits, without an exponent. Whole digits are never dropped.
pub fn figure(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    // Rounding first keeps 9.996 from becoming "10.00".
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let decimals = (2.0 - rounded.abs().log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}

/// A size in binary units: `512 MiB`, `2.30 GiB`.
pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (count.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let unit = 1u64 << (10 * power);
    if count.is_multiple_of(unit) {
        format!("{} {}", count / unit, UNITS[power])
    } else {
        format!("{} {}", figure(count as f64 / unit as f64), UNITS[power])
    }
}

/// A duration in the unit that suits it: `850 µs`, `31.2 ms`, `1.20 s`.
pub fn seconds(value: f64) -> String {
    if value >= 0.9995 || value == 0.0 {
        format!("{} s", figure(value))
    } else if value >= 0.999_5e-3 {
        format!("{} ms", figure(value * 1e3))
    } else {
        format!("{} µs", figure(value * 1e6))
    }
}

/// Such as `40 s`, `12 min` or `1 h 50 min`.
pub fn rough_time(seconds: f64) -> String {
    let seconds = seconds.ceil() as u64;
    match seconds.saturating_add(30) / 60 {
        0..2 => format!("{seconds} s"),
        minutes @ 2..60 => format!("{minutes} min"),
        minutes => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.0, 0.001234, 0.5, 9.996, 16.44, 1234.6].map(figure);
        assert_eq!(shown, ["0", "0.00123", "0.500", "10.0", "16.4", "1235"]);
    }

    #[test]
    fn sizes_and_durations_pick_their_unit() {
        let sizes = [0, 1023, 1536, 512 << 20, 2_471_628_800].map(bytes);
        assert_eq!(sizes, ["0 B", "1023 B", "1.50 KiB", "512 MiB", "2.30 GiB"]);
        let times = [0.00085, 0.0312, 0.9999, 75.0].map(seconds);
        assert_eq!(times, ["850 µs", "31.2 ms", "1.00 s", "75.0 s"]);
    }
}
