//! The columns of the two CSV files. Their names and types are learnt from the records themselves.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::{Row, Sample};

pub(super) struct Schema {
    /// In the order in which they are written.
    pub columns: Vec<Column>,
    /// The columns that every such file has.
    pub required: Vec<&'static str>,
    /// The columns that a row cannot leave empty, since a default would name another cell or outcome.
    pub never_empty: &'static [&'static str],
    by_letters: HashMap<String, usize>,
}

pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Decimal,
    Count,
    Flag,
    Text,
    /// One of a closed set of lower-case names.
    Name,
}

pub(super) static SUMMARY: LazyLock<Schema> = LazyLock::new(|| {
    let released = "Format SizeMB Distribution DataStyle Scenario WriteGBs ReadSeconds FileSizeGB \
        DataSizeGB TensorCount Cache Workers DType Library Status Note Runs ReadGBs \
        ReadMinSeconds ReadMaxSeconds DurableWriteGBs SelectedGB DiskReadGB PeakMemoryGB \
        Mode PeakMemoryMinGB PeakMemoryMaxGB OpenSeconds TouchSeconds ReadCpuSeconds \
        WriteSeconds WriteMinSeconds WriteMaxSeconds DurableSeconds DurableMinSeconds \
        DurableMaxSeconds WriteCpuSeconds SamplesPerSecond LatencyP50Seconds \
        LatencyP95Seconds StageReadSeconds StageTransformSeconds StageCollateSeconds \
        Elements Model ChunkKB Backend Device FileOf Machine \
        Processes AsIs ViewsOnly File Loader Role Call Baseline Speedup SpeedupLow SpeedupHigh \
        Verdict Rank OfRaw OfRawLow OfRawHigh Trusted WriteBaseline WriteSpeedup WriteSpeedupLow \
        WriteSpeedupHigh WriteVerdict WriteRank WriteOfRaw WriteOfRawLow WriteOfRawHigh \
        WriteTrusted WriteCall WriteRuns Requests FetchedGB PrivateMemoryGB ReadLowSeconds \
        ReadHighSeconds WriteLowSeconds WriteHighSeconds DurableLowSeconds DurableHighSeconds";
    let upstreams = released.split(' ').take(10).collect();
    let never_empty = &["Format", "Distribution", "DataStyle", "Scenario", "Status"];
    Schema::of::<Row>(released, upstreams, never_empty)
});

pub(super) static SAMPLES: LazyLock<Schema> = LazyLock::new(|| {
    let released = "Format SizeMB Distribution DataStyle Scenario Cache Workers DType Elements Model \
        ChunkKB Backend Device Round Warmup Status Note Library FileOf Strategy Mode \
        TensorCount DataBytes SelectedBytes FileBytes TotalNs DurableNs OpenNs ReadNs \
        TouchNs CpuNs MinorFaults MajorFaults DiskReadBytes PeakMemoryBytes BlockReads \
        StageReadNs StageTransformNs StageCollateNs LatencyP50Ns LatencyP95Ns Machine \
        Processes AsIs ViewsOnly File Loader Role Baseline Attempt Burst Trial Retries Call \
        Requests FetchedBytes PrivateMemoryBytes StolenNs StartupNs CacheNs PrimeNs VerifyNs";
    let required = vec!["Format", "Distribution", "Scenario", "TotalNs"];
    Schema::of::<Sample>(
        released,
        required,
        &["Format", "Distribution", "DataStyle", "Status"],
    )
});

impl Schema {
    /// The `released` columns keep their places, and newer ones follow them.
    fn of<R: Default + Serialize + DeserializeOwned>(
        released: &str,
        required: Vec<&'static str>,
        never_empty: &'static [&'static str],
    ) -> Self {
        let Ok(Value::Object(fields)) = serde_json::to_value(R::default()) else {
            unreachable!("a record is a struct");
        };
        let column = |name: String| {
            let takes = |value: Value| serde_json::from_value::<R>(json!({ &name: value })).is_ok();
            let kind = match () {
                () if takes(json!(0.5)) => Kind::Decimal,
                () if takes(json!(1)) => Kind::Count,
                () if takes(json!(true)) => Kind::Flag,
                () if takes(json!("?")) => Kind::Text,
                () => Kind::Name,
            };
            Column { name, kind }
        };
        let mut columns = Vec::from_iter(fields.into_iter().map(|(name, _)| column(name)));
        columns.sort_by_key(|it| {
            released
                .split(' ')
                .position(|name| name == it.name)
                .unwrap_or(usize::MAX)
        });
        Self {
            by_letters: columns
                .iter()
                .map(|it| letters(&it.name))
                .zip(0..)
                .collect(),
            columns,
            required,
            never_empty,
        }
    }

    /// The column that `header` means, whatever its case, spacing and punctuation.
    pub fn column(&self, header: &str) -> Option<&Column> {
        let place = self
            .by_letters
            .get(&letters(Some(header).filter(|it| it.len() <= 64)?))?;
        Some(&self.columns[*place])
    }
}

fn letters(header: &str) -> String {
    let letters = header.chars().filter(|c| c.is_alphanumeric());
    letters.map(|c| c.to_ascii_lowercase()).collect()
}
