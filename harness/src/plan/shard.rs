//! Splitting a sweep between machines.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use super::Plan;

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u16,
    count: u16,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("expected K/N with K from 1 to N, such as 2/4"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Plan {
    /// Keeps whole datasets, so that each comparison stays on one machine. They are dealt by size
    /// alone, which every machine sees alike whatever it has installed.
    pub fn keep_shard(&mut self, shard: Shard) {
        let mut largest_first: Vec<usize> = (0..self.datasets.len()).collect();
        largest_first.sort_by_key(|&index| Reverse(self.datasets[index].bytes));
        let mut loads = vec![0; shard.count.into()];
        let mut ours = vec![false; self.datasets.len()];
        for index in largest_first {
            let lightest = (0..loads.len())
                .min_by_key(|&part| loads[part])
                .unwrap_or(0);
            loads[lightest] += self.datasets[index].bytes;
            ours[index] = lightest + 1 == usize::from(shard.index);
        }
        let mut ours = ours.into_iter();
        self.datasets.retain(|_| ours.next() == Some(true));
        self.shard = Some(shard);
    }
}
