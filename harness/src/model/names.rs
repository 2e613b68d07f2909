//! The closed sets of names that flags, scenario files, the protocol and results share.

/// Gives an enum one spelling for every place where it is read or written.
macro_rules! names {
    ($kind:literal $(#[$doc:meta])* pub enum $Enum:ident $variants:tt) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[derive(serde::Serialize, serde::Deserialize, clap::ValueEnum)]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        #[strum(parse_err_ty = String, parse_err_fn = Self::mistyped)]
        #[serde(into = "&str", try_from = "String")]
        #[value(rename_all = "snake_case")]
        pub enum $Enum $variants

        impl $Enum {
            pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

            pub fn name(self) -> &'static str {
                self.into()
            }

            fn mistyped(text: &str) -> String {
                $crate::model::unknown($kind, text, Self::ALL.iter().map(|it| it.name()))
            }
        }

        impl TryFrom<String> for $Enum {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    };
}
pub(super) use names;

names! { "scenario"
    /// What a read has to deliver.
    pub enum Scenario {
        /// Every tensor, in memory that the caller owns
        #[default]
        FullLoad,
        /// Every tensor, as a view of the file
        ZeroCopy,
        /// Every tensor, by the library's quickest way
        Fastest,
        /// A seeded tenth of the tensors
        Selective,
        /// Random row ranges, cast to f32 and collated in batches
        Blocks,
        /// Each process's own part of every matrix
        TensorParallel,
        /// A new interpreter's imports, its load of --model with transformers, and the first forward pass
        Startup,
        /// A training state with AdamW: its save, the stall of that, and the load that resumes
        Checkpoint,
    }
}

names! { "distribution"
    /// The names and shapes of a dataset.
    pub enum Distribution {
        /// Like a transformer: an embedding, matrices, biases and norms
        #[default]
        Mixed,
        /// Tensors of 50 MiB
        Large,
        /// Tensors of 10 KiB
        Small,
        /// The 146 tensors of Llama 3.2 1B
        #[strum(serialize = "llama-1b")]
        #[value(name = "llama-1b")]
        Llama1b,
        /// One tensor
        Single,
        /// Training samples of a million rows
        Samples,
        /// A transformer with the state of AdamW, for the scenario checkpoint
        Training,
        /// The checkpoint given with --model
        Model,
    }
}

impl Distribution {
    /// Real weights tell a reader more than real shapes, and those more than invented ones.
    pub fn realism(self) -> u8 {
        match self {
            Self::Model => 2,
            Self::Llama1b => 1,
            _ => 0,
        }
    }
}

names! { "data style"
    /// The values of a dataset.
    pub enum Style {
        /// Normal(0, 1)
        #[default]
        Random,
        /// Normal(0, 0.02), a fifth of the rows zero
        Structured,
        /// 70% f32, 20% f16, 10% i8
        MixedDtype,
        /// Normal(0, 0.02), 80% of the values zero
        Pruned,
        /// i8 from -8 to 7
        Int4,
        /// i8 from -1 to 1
        Ternary,
        /// The values of the checkpoint given with --model
        Real,
    }
}

names! { "cache state"
    /// What the page cache holds of the file when a read starts.
    pub enum Cache {
        /// Nothing
        #[default]
        Cold,
        /// Nothing, on a machine that has rested and whose memory is not primed: a service that starts
        Idle,
        /// What one cold load by the same loader left, as when a server restarts
        // Results keep the name that earlier releases stored.
        #[value(name = "restart", alias = "reload")]
        #[strum(to_string = "reload", serialize = "restart")]
        Reload,
        /// What the file's writer left, as when a model is saved and then evaluated
        Saved,
        /// All of it
        Warm,
        /// Nothing is claimed: the file lies at a URL, and its server's caches cannot be seen
        Remote,
    }
}

impl Cache {
    /// Whether the read has to fetch the file from storage.
    pub fn is_cold(self) -> bool {
        matches!(self, Self::Cold | Self::Idle)
    }
}

names! { "backend"
    /// The arrays that Python contenders take and return.
    pub enum Backend {
        #[default]
        Numpy,
        Torch,
    }
}

names! { "status"
    /// How a sample or a cell ended, from best to worst.
    pub enum Status {
        #[default]
        Ok,
        Unsupported,
        Skipped,
        Failed,
    }
}

names! { "role"
    /// The part that a contender plays in a race.
    pub enum Role {
        /// Another project's library, called as most people call it.
        #[default]
        Rival,
        /// Another project's library, called as an expert would call it.
        Tuned,
        /// Our library.
        Ours,
        /// No format and no library, which shows what the machine can do.
        Ceiling,
        /// The baseline's twin, which shows whether the race can be trusted.
        Control,
    }
}

names! { "verdict"
    /// What the interval of a cell's speed-up over another shows.
    pub enum Verdict {
        /// It lies wholly beyond the margin.
        Faster,
        Slower,
        /// It lies within the tolerance.
        Same,
        #[default]
        Undecided,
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
