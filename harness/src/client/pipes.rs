//! A worker's three streams. None of them can block us, and none can fill our memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How much of a worker's standard error is kept, and how much of that goes into a row.
const TAIL_BYTES: usize = 16 << 10;
const LAST_WORDS_BYTES: usize = 600;
/// Marks the lines of Python's tracebacks that say nothing of the library under test.
const NOISE: [&str; 4] = [
    "/ztbench_worker/",
    "/__main__.py\"",
    "File \"<frozen",
    "Extension modules:",
];

/// A stream is `None` once it has closed.
pub(super) struct Pipes {
    input: Option<File>,
    output: Option<File>,
    errors: Option<File>,
    unsent: VecDeque<u8>,
    line: Line,
    replies: VecDeque<Vec<u8>>,
    tail: VecDeque<u8>,
}

/// The line of output that has not ended yet.
enum Line {
    Blank,
    Reply(Vec<u8>),
    /// Libraries print banners and warnings between the replies.
    Noise,
}

impl Pipes {
    pub fn new(streams: [OwnedFd; 3]) -> io::Result<Self> {
        for stream in &streams {
            rustix::io::ioctl_fionbio(stream, true)?;
        }
        let [input, output, errors] = streams.map(|stream| Some(stream.into()));
        Ok(Self {
            input,
            output,
            errors,
            unsent: VecDeque::new(),
            line: Line::Blank,
            replies: VecDeque::new(),
            tail: VecDeque::new(),
        })
    }

    /// Sends what fits now, and the rest during later waits.
    pub fn send(&mut self, message: &[u8]) {
        self.unsent.extend(message);
        self.flush();
    }

    pub fn take_reply(&mut self) -> Option<Vec<u8>> {
        self.replies.pop_front()
    }

    /// The length of the reply that is still coming in.
    pub fn pending_bytes(&self) -> usize {
        match &self.line {
            Line::Reply(start) => start.len(),
            Line::Blank | Line::Noise => 0,
        }
    }

    pub fn output_is_open(&self) -> bool {
        self.output.is_some()
    }

    pub fn errors_are_open(&self) -> bool {
        self.errors.is_some()
    }

    /// The end of the standard error so far, on one line.
    pub fn last_words(&mut self) -> String {
        let text = String::from_utf8_lossy(self.tail.make_contiguous());
        let lines = text
            .lines()
            .filter(|line| !NOISE.iter().any(|it| line.contains(it)));
        let words = Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ");
        let start = words.ceil_char_boundary(words.len().saturating_sub(LAST_WORDS_BYTES));
        words[start..].to_owned()
    }

    /// Waits until a stream is ready, for `time` at most, and moves one piece on each.
    pub fn wait(&mut self, time: Duration) {
        let input = self.input.as_ref().filter(|_| !self.unsent.is_empty());
        let readable = self.output.iter().chain(&self.errors);
        let mut streams = Vec::from_iter(readable.map(|it| PollFd::new(it, PollFlags::IN)));
        streams.extend(input.map(|it| PollFd::new(it, PollFlags::OUT)));
        // A signal ends the wait early, which is as it should be.
        poll(&mut streams, Timespec::try_from(time).ok().as_ref()).ok();

        self.flush();
        let mut buffer = [0; 1 << 16];
        self.tail.extend(read(&mut self.errors, &mut buffer));
        self.tail
            .drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        for piece in read(&mut self.output, &mut buffer).split_inclusive(|&byte| byte == b'\n') {
            self.add(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        if self.output.is_none() {
            self.end_line();
        }
    }

    fn add(&mut self, piece: &[u8]) {
        match (&mut self.line, piece.trim_ascii_start()) {
            (Line::Reply(start), _) => start.extend_from_slice(piece),
            (Line::Blank, reply @ [b'{', ..]) => self.line = Line::Reply(reply.to_vec()),
            (Line::Blank, [_, ..]) => self.line = Line::Noise,
            _ => {}
        }
    }

    fn end_line(&mut self) {
        if let Line::Reply(reply) = std::mem::replace(&mut self.line, Line::Blank) {
            self.replies.push_back(reply);
        }
    }

    fn flush(&mut self) {
        while let Some(input) = self.input.as_mut().filter(|_| !self.unsent.is_empty()) {
            match input.write(self.unsent.as_slices().0) {
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(error) if is_passing(&error) => return,
                // If the worker has gone, the missing reply tells more than the broken pipe.
                Err(_) => self.input = None,
            }
        }
    }
}

/// What `stream` has now. At its end, it is closed.
fn read<'a>(stream: &mut Option<File>, buffer: &'a mut [u8]) -> &'a [u8] {
    match stream.as_mut().map(|stream| stream.read(buffer)) {
        Some(Ok(length @ 1..)) => return &buffer[..length],
        Some(Err(error)) if is_passing(&error) => {}
        _ => *stream = None,
    }
    &[]
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
