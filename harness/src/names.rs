//! The closed sets of names that flags, scenario files, the protocol and results share.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};

/// Declares an enum with one spelling for every place that it is read or written.
macro_rules! names {
    ($(#[$doc:meta])* $kind:literal $Enum:ident { $($(#[$meta:meta])* $Variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, clap::ValueEnum)]
        pub enum $Enum {
            $($(#[$meta])* #[serde(rename = $name)] #[value(name = $name)] $Variant,)+
        }

        impl $Enum {
            pub const ALL: &[Self] = &[$(Self::$Variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$Variant => $name,)+
                }
            }
        }

        impl fmt::Display for $Enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $Enum {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($name => Ok(Self::$Variant),)+
                    _ => Err(unknown($kind, text, [$($name),+])),
                }
            }
        }

        impl<'de> Deserialize<'de> for $Enum {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

names! {
    /// What a read has to deliver.
    "scenario" Scenario {
        /// Every tensor, in memory that the caller owns
        #[default]
        FullLoad = "full_load",
        /// Every tensor, as a view of the file
        ZeroCopy = "zero_copy",
        /// Every tensor, by the library's quickest way
        Fastest = "fastest",
        /// A seeded tenth of the tensors
        Selective = "selective",
        /// Random row ranges, cast to f32 and collated in batches
        Blocks = "blocks",
    }
}

names! {
    /// The names and shapes of a dataset.
    "distribution" Distribution {
        /// Like a transformer: an embedding, matrices, biases and norms
        #[default]
        Mixed = "mixed",
        /// Tensors of 50 MiB
        Large = "large",
        /// Tensors of 10 KiB
        Small = "small",
        /// The 146 tensors of Llama 3.2 1B
        Llama1b = "llama-1b",
        /// One tensor
        Single = "single",
        /// Training samples of a million rows
        Samples = "samples",
        /// The checkpoint given with --model
        Model = "model",
    }
}

names! {
    /// The values of a dataset.
    "data style" Style {
        /// Normal(0, 1)
        #[default]
        Random = "random",
        /// Normal(0, 0.02), a fifth of the rows zero
        Structured = "structured",
        /// 70% f32, 20% f16, 10% i8
        MixedDtype = "mixed_dtype",
        /// Normal(0, 0.02), 80% of the values zero
        Pruned = "pruned",
        /// i8 from -8 to 7
        Int4 = "int4",
        /// i8 from -1 to 1
        Ternary = "ternary",
        /// The values of the checkpoint given with --model
        Real = "real",
    }
}

names! {
    /// Whether the file is in the page cache when a read starts.
    "cache state" Cache {
        #[default]
        Cold = "cold",
        Warm = "warm",
    }
}

names! {
    /// What a read delivered. The two are never ranked together.
    "mode" Mode {
        #[default]
        Owned = "owned",
        View = "view",
    }
}

names! {
    /// The arrays that Python contenders take and return.
    "backend" Backend {
        #[default]
        Numpy = "numpy",
        Torch = "torch",
    }
}

names! {
    /// How a sample or a cell ended, from best to worst.
    "status" Status {
        #[default]
        Ok = "ok",
        Unsupported = "unsupported",
        Skipped = "skipped",
        Failed = "failed",
    }
}

/// The message for a mistyped name, with the nearest valid one.
pub fn unknown<'a>(kind: &str, given: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let lower = given.to_lowercase();
    // The first measure favours a shared start, and the second few edits.
    let likeness = |name: &&str| {
        strsim::jaro_winkler(&lower, name) + strsim::normalized_damerau_levenshtein(&lower, name)
    };
    let nearest = valid
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let given = given.escape_debug();
    match nearest {
        Some(name) => format!("unknown {kind} `{given}`; the nearest is `{name}`"),
        None => format!("unknown {kind} `{given}`"),
    }
}
