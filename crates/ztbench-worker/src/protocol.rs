//! The messages between the runner and a worker: one JSON object a line, on stdio.
//!
//! ```text
//! describe → description
//! prepare  → ready | unsupported | skipped | failed
//! go       → done  | unsupported | skipped | failed | stopped
//! release  → done  | unsupported | skipped | failed
//! fork     → forked | unsupported | skipped | failed
//! ```
//!
//! A worker takes one sample, keeps its result alive, and exits when its input closes.
//! The protocol only grows: both sides ignore unknown fields, and new fields have defaults.
//! `docs/harness/protocol.md` is the reference.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Rises when a field or message is added.
pub const VERSION: u32 = 3;

/// From the runner to a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request<Job> {
    Describe {
        protocol: u32,
        /// Names that the user asked for, so that a worker can add members of an open-ended
        /// family, such as `ztensor_zstd7`, to its usual list. It ignores the others.
        #[serde(default)]
        names: Vec<String>,
    },
    /// Do everything that stays outside the timer, without opening the file under test.
    Prepare(Box<Job>),
    /// Start the timer.
    Go,
    /// After `stopped`: nobody is being timed any more, so compute the digests.
    Release,
    /// To a worker that declares `forks`: import what `contender` needs, once, and
    /// start a fresh process that has done nothing else. That process connects to the Unix socket
    /// `socket` twice, first for its standard input and output and then for its standard error,
    /// and serves one sample there.
    Fork {
        contender: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        backend: Option<String>,
        socket: PathBuf,
    },
}

/// From a worker to the runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply<Contender> {
    Description {
        protocol: u32,
        contenders: Vec<Contender>,
        /// Whether the worker was compiled without optimisation, if it says.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        debug_build: Option<bool>,
    },
    Ready,
    /// For a job with `hold`: the timer has stopped, and the worker is idle.
    Stopped,
    Forked {
        pid: u32,
    },
    Done(Box<Measurement>),
    /// The library cannot do this anywhere.
    Unsupported {
        reason: String,
    },
    /// This machine lacks something, such as a GPU.
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

/// What a read delivered. The two are ranked together only under `fastest`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Owned,
    View,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What identifies a tensor. A worker is never told the right answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub name: String,
    /// That of the manifest, or of the tensor's real type. So is the shape.
    pub dtype: String,
    pub shape: Vec<u64>,
    /// zlib's CRC-32 of the little-endian, row-major bytes.
    pub crc32: u32,
}

impl Digest {
    /// Of a batch of `blocks`: the bytes of its `f32` values.
    pub fn of_batch(index: usize, bytes: &[u8]) -> Self {
        Self {
            name: index.to_string(),
            dtype: "f32".to_owned(),
            shape: vec![(bytes.len() / size_of::<f32>()) as u64],
            crc32: crc32fast::hash(bytes),
        }
    }
}

/// One sample. Counters cover the timed span only, and are left out where unknown.
///
/// A write ends when the library's call returns. The worker does not sync: it replies at once,
/// and the runner syncs and times that, the same way for every contender.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub total_ns: u64,
    /// `CLOCK_MONOTONIC` as the timer started, by which several processes are timed as one.
    pub start_ns: Option<u64>,
    /// For the write of a training state: until the loop could go on.
    pub stall_ns: Option<u64>,
    pub open_ns: Option<u64>,
    pub read_ns: Option<u64>,
    pub touch_ns: Option<u64>,
    /// What a read delivered.
    pub mode: Option<Mode>,
    /// What a reader of the row should know, such as "copied with one to_vec per tensor".
    pub note: Option<String>,
    /// One line of code that does what was timed, with the file as `path`.
    pub call: Option<String>,
    /// User and system time of all threads.
    pub cpu_ns: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    /// Growth of `read_bytes` in `/proc/self/io`.
    pub disk_read_bytes: Option<u64>,
    /// For a URL: the HTTP requests that it made, and the bytes of their replies.
    pub requests: Option<u64>,
    pub fetched_bytes: Option<u64>,
    /// `VmHWM` as the timer stops.
    pub peak_memory_bytes: Option<u64>,
    /// The same without the pages of mapped files.
    pub private_memory_bytes: Option<u64>,
    pub blocks: Option<BlockTimes>,
    /// Everything that a read delivered, in any order, hashed after the timer stopped.
    #[serde(default)]
    pub tensors: Vec<Digest>,
}

/// Where the time of `blocks` went. Stages are summed over all threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockTimes {
    pub read_ns: u64,
    pub transform_ns: u64,
    pub collate_ns: u64,
    /// Read and transform time of each read, in any order.
    #[serde(default)]
    pub latencies_ns: Vec<u64>,
}

/// Writes one message as one line, and flushes it.
pub fn send(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line)?;
    output.flush()
}
