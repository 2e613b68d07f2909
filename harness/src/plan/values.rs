//! Values that flags and scenario files check in the same way.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count<const MAX: u64>(pub u64);

impl<const MAX: u64> Count<MAX> {
    fn checked(value: Option<u64>, given: impl fmt::Display) -> Result<Self, String> {
        let value = value.filter(|value| (1..=MAX).contains(value)).map(Self);
        value.ok_or_else(|| format!("expected a whole number from 1 to {MAX}, not {given}"))
    }
}

impl<const MAX: u64> FromStr for Count<MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::checked(text.replace('_', "").parse().ok(), text)
    }
}

impl<'de, const MAX: u64> Deserialize<'de> for Count<MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let given = toml::Value::deserialize(input)?;
        let value = given.as_integer().and_then(|value| value.try_into().ok());
        Self::checked(value, given).map_err(de::Error::custom)
    }
}

/// A number of minutes or percent.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        let amount = (0.0..=1e6).contains(&number).then_some(Self(number));
        amount.ok_or("expected a number from 0 to 1000000")
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Device(pub String);

impl Device {
    pub const CPU: &str = "cpu";
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let index = lower.strip_prefix("cuda:").map(str::parse::<u16>);
        if matches!(&*lower, Self::CPU | "cuda") || matches!(index, Some(Ok(_))) {
            return Ok(Self(lower));
        }
        Err(crate::model::unknown(
            "device",
            text,
            [Self::CPU, "cuda", "cuda:0"],
        ))
    }
}

impl TryFrom<String> for Device {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Reads a list, or one value as a list of one. An untagged enum would lose the value's error.
pub(super) fn one_or_many<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    struct List<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a name, a whole number, or a list of them")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(text.into_deserializer())?])
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(number.into_deserializer())?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            let list = Vec::deserialize(SeqAccessDeserializer::new(items))?;
            if list.is_empty() {
                return Err(de::Error::custom(
                    "the list is empty; remove the key to get its default",
                ));
            }
            Ok(list)
        }
    }

    input.deserialize_any(List(PhantomData))
}
