//! When each request to an emulated storage is done, and answering it then.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::model::Throttle;

pub(super) struct Link {
    throttle: Throttle,
    /// When the bytes of all requests so far will have passed.
    free: Instant,
}

impl Link {
    pub fn new(throttle: Throttle) -> Self {
        let free = Instant::now();
        Self { throttle, free }
    }

    /// When a request that comes `now` is done. One that `continues` a request that is done at that
    /// time follows it with no delay, unless starting anew is quicker.
    pub fn admit(&mut self, now: Instant, bytes: u64, continues: Option<Instant>) -> Instant {
        let at = |rate: Option<u64>| {
            Duration::from_secs_f64(rate.map_or(0.0, |rate| bytes as f64 / rate as f64))
        };
        self.free = self.free.max(now) + at(self.throttle.total);
        let done = |start: Instant| self.free.max(start + at(self.throttle.stream));
        let anew = done(now) + self.throttle.delay;
        continues.map_or(anew, |earlier| anew.min(done(earlier.max(now))))
    }
}

type Answer = Box<dyn FnOnce() + Send>;

/// One thread that gives each answer at its time, so that any number of requests can wait.
pub(super) struct Answers(Sender<(Instant, Answer)>);

impl Answers {
    pub fn start() -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<(Instant, Answer)>();
        thread::Builder::new().spawn(move || {
            // The number tells answers apart that are due at the same time.
            let mut waiting = BTreeMap::<(Instant, u64), Answer>::new();
            for number in 0.. {
                let next = waiting.first_key_value().map(|((due, _), _)| *due);
                let wait = next.map(|due| due.saturating_duration_since(Instant::now()));
                match receiver.recv_timeout(wait.unwrap_or(Duration::MAX)) {
                    Ok((due, answer)) => drop(waiting.insert((due, number), answer)),
                    Err(RecvTimeoutError::Timeout) => {
                        waiting.pop_first().into_iter().for_each(|it| it.1())
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub fn give_at(&self, due: Instant, answer: impl FnOnce() + Send + 'static) {
        // An answer that is dropped fails its request.
        self.0.send((due, Box::new(answer))).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{MIB, Storage};

    /// The milliseconds until each of `count` requests of 1 MiB is done, if all come at once.
    fn at_once(storage: Storage, count: usize, in_order: bool) -> Vec<u128> {
        let mut link = Link::new(storage.throttle().unwrap());
        let (now, mut last) = (Instant::now(), None);
        let request = |_| {
            let done = link.admit(now, MIB, last.filter(|_| in_order));
            last = Some(done);
            ((done - now).as_micros() + 500) / 1000
        };
        (0..count).map(request).collect()
    }

    #[test]
    fn requests_overlap_until_they_fill_the_link() {
        assert_eq!(at_once(Storage::Network, 7, false), [7, 7, 7, 7, 7, 8, 9]);
        assert_eq!(at_once(Storage::CloudDisk, 3, false), [5, 9, 13]);
        assert_eq!(at_once(Storage::Bucket, 1000, false)[999], 1030);
    }

    #[test]
    fn a_request_that_continues_another_has_no_delay_and_never_overtakes_it() {
        assert_eq!(at_once(Storage::Bucket, 3, true), [40, 40, 40]);
        assert_eq!(at_once(Storage::Bucket, 1000, true)[999], 1030);
        let mut link = Link::new(Storage::Bucket.throttle().unwrap());
        let first = link.admit(Instant::now(), MIB, None);
        let second = link.admit(first, MIB, Some(first));
        assert_eq!(second - first, Duration::from_millis(10));
    }
}
