//! The storage that a file is read from or written to: the disk as it is, or an emulated one.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{GIB, MIB, unknown};

const NAMED: [(&str, Storage); 4] = [
    ("local", Storage::Local),
    ("cloud-disk", Storage::CloudDisk),
    ("network", Storage::Network),
    ("bucket", Storage::Bucket),
];
const EXAMPLE: &str = "delay=2ms,stream=200MiB,total=1GiB";
/// Each unit of a delay in microseconds, and of a rate in bytes a second. The largest comes first.
const DELAY_UNITS: [(&str, u64); 3] = [("s", 1_000_000), ("ms", 1000), ("us", 1)];
const RATE_UNITS: [(&str, u64); 7] = [
    ("GiB", GIB),
    ("GB", 1_000_000_000),
    ("MiB", MIB),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
    ("B", 1),
];
const LONGEST_DELAY: Duration = Duration::from_secs(10);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub enum Storage {
    #[default]
    Local,
    CloudDisk,
    Network,
    /// An object store's mount: new files only, written in order, with no rename or truncation.
    Bucket,
    Custom(Throttle),
}

/// How slow an emulated storage is. Rates are bytes a second, and `None` is no cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Throttle {
    /// Before the first byte of each request.
    pub delay: Duration,
    /// Of one request.
    pub stream: Option<u64>,
    /// Of all requests together.
    pub total: Option<u64>,
}

impl Storage {
    pub fn is_local(self) -> bool {
        self == Self::Local
    }

    /// `None` for the disk as it is.
    pub fn throttle(self) -> Option<Throttle> {
        let (delay, stream, total) = match self {
            Self::Local => return None,
            Self::Custom(throttle) => return Some(throttle),
            Self::CloudDisk => (1, 250, 250),
            Self::Network => (2, 200, 1000),
            Self::Bucket => (30, 100, 1000),
        };
        Some(Throttle {
            delay: Duration::from_millis(delay),
            stream: Some(stream * MIB),
            total: Some(total * MIB),
        })
    }

    /// For people to read, such as `local disk` or `emulated network`.
    pub fn label(self) -> String {
        match self {
            Self::Local => "local disk".to_owned(),
            Self::Custom(_) => format!("emulated storage ({self})"),
            _ => format!("emulated {self}"),
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Custom(it) = self else {
            let named = NAMED.iter().find(|(_, storage)| storage == self);
            return f.write_str(named.expect("the others have names").0);
        };
        let exact = |amount: u64, units: &[(&str, u64)]| {
            let unit = units.iter().find(|(_, size)| amount.is_multiple_of(*size));
            let (name, size) = unit.expect("the last unit is 1");
            format!("{}{name}", amount / size)
        };
        let delay = exact(it.delay.as_micros() as u64, &DELAY_UNITS);
        write!(f, "delay={delay}")?;
        for (key, rate) in [("stream", it.stream), ("total", it.total)] {
            if let Some(rate) = rate {
                write!(f, ",{key}={}", exact(rate, &RATE_UNITS))?;
            }
        }
        Ok(())
    }
}

impl FromStr for Storage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = NAMED.iter().find(|it| it.0.eq_ignore_ascii_case(text));
        match named {
            Some((_, storage)) => Ok(*storage),
            None if text.contains('=') => text.parse().map(Self::Custom),
            None if text.contains(',') => Err(format!(
                "`{}` names several kinds of storage; give each as a value of its own",
                text.escape_debug()
            )),
            None => {
                let mistake = unknown("storage", text, NAMED.map(|(name, _)| name));
                Err(format!("{mistake}, and your own is written {EXAMPLE}"))
            }
        }
    }
}

impl FromStr for Throttle {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut throttle, mut seen) = (Self::default(), Vec::new());
        for figure in text.split(',') {
            let wrong = |what| {
                let figure = figure.trim().escape_debug();
                format!("`{figure}` is not {what}, as in {EXAMPLE}")
            };
            let (key, value) =
                (figure.split_once('=')).ok_or_else(|| wrong("a key and a value"))?;
            let (key, value) = (key.trim().to_lowercase(), value.trim().to_lowercase());
            let rate = || {
                let rate = amount(value.strip_suffix("/s").unwrap_or(&value), &RATE_UNITS);
                (rate.filter(|&rate| rate >= 1000)).ok_or_else(|| wrong("a rate of 1 kB or more"))
            };
            match key.as_str() {
                _ if seen.contains(&key) => return Err(format!("`{key}` is given twice")),
                "delay" => {
                    let delay = amount(&value, &DELAY_UNITS).map(Duration::from_micros);
                    throttle.delay = (delay.filter(|&delay| delay <= LONGEST_DELAY))
                        .ok_or_else(|| wrong("a delay of up to 10 s"))?;
                }
                "stream" => throttle.stream = Some(rate()?),
                "total" => throttle.total = Some(rate()?),
                _ => {
                    return Err(unknown(
                        "key of a storage",
                        &key,
                        ["delay", "stream", "total"],
                    ));
                }
            }
            seen.push(key);
        }
        Ok(throttle)
    }
}

/// A number with one of `units`. Zero needs none.
fn amount(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = (number.trim().parse::<f64>().ok()).filter(|it| (0.0..1e15).contains(it))?;
    match units.iter().find(|it| it.0.eq_ignore_ascii_case(unit)) {
        Some((_, size)) => Some((number * *size as f64).round() as u64),
        None => (number == 0.0 && unit.is_empty()).then_some(0),
    }
}

impl From<Storage> for String {
    fn from(storage: Storage) -> Self {
        storage.to_string()
    }
}

impl TryFrom<String> for Storage {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_storage_comes_to_one_that_reads_back() {
        for (given, written) in [
            ("Cloud-Disk", "cloud-disk"),
            (EXAMPLE, EXAMPLE),
            ("TOTAL=1024 mib/s, Delay = 2000us,stream=200MiB", EXAMPLE),
            ("delay=0.5ms", "delay=500us"),
            ("delay=0,total=1.5GB", "delay=0s,total=1500MB"),
        ] {
            let storage: Storage = given.parse().unwrap();
            assert_eq!(storage.to_string(), written);
            assert_eq!(written.parse(), Ok(storage));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (given, message) in [
            ("netwrok", "the nearest is `network`"),
            ("network,bucket", "give each as a value of its own"),
            ("delay=2", "`delay=2` is not a delay"),
            ("delay=-1ms", "is not a delay"),
            ("delay=11s", "is not a delay of up to 10 s"),
            ("total=0", "`total=0` is not a rate"),
            ("total=1Gbit", "is not a rate"),
            ("delay=2ms,bucket", "`bucket` is not a key and a value"),
            ("delai=2ms", "the nearest is `delay`"),
            ("delay=1ms,delay=2ms", "`delay` is given twice"),
        ] {
            let error = given.parse::<Storage>().unwrap_err();
            assert!(error.contains(message), "{given}: {error}");
        }
    }
}
