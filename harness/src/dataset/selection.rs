//! The tensors that `selective` loads: a seeded tenth, holding 8 to 12% of the bytes.

use std::collections::BTreeSet;

use rand::seq::SliceRandom;

use super::{Layout, Stream, rng};

/// A search can end in a corner, so it starts again from this many shuffles.
const STARTS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// In the dataset's order.
    pub names: Vec<String>,
    pub bytes: u64,
    /// Gives the share of the bytes, where that is outside 8 to 12%.
    pub note: Option<String>,
}

impl Layout {
    pub fn select(&self, seed: u64) -> Selection {
        let sizes: Vec<u64> = self.tensors.iter().map(|tensor| tensor.length).collect();
        let chosen = choose(&sizes, seed);
        let (bytes, total) = (chosen.iter().map(|&i| sizes[i]).sum(), self.bytes());
        let note = (!fits(bytes, total)).then(|| {
            let percent = 100.0 * bytes as f64 / total as f64;
            format!("the selection holds {percent:.1}% of the bytes")
        });
        let names = chosen.iter().map(|&i| self.tensors[i].name.clone());
        let names = names.collect();
        Selection { names, bytes, note }
    }
}

fn fits(bytes: u64, total: u64) -> bool {
    bytes.abs_diff(total / 10) <= total / 50
}

/// Sorted indices. Among selections that fit, the one nearest to a tenth of the tensors wins.
pub(super) fn choose(sizes: &[u64], seed: u64) -> Vec<usize> {
    let mut rng = rng(seed, Stream::Selection);
    let mut order: Vec<usize> = (0..sizes.len()).filter(|&i| sizes[i] > 0).collect();
    let tenth = ((sizes.len() + 5) / 10).max(1).min(order.len());
    let mut best = ((u64::MAX, 0), Vec::new());
    for start in 0..STARTS {
        order.shuffle(&mut rng);
        // Some shares are reached only with more tensors than a tenth.
        let count = (tenth + start.saturating_sub(STARTS / 2) % 3).min(order.len());
        let mut search = Search::new(order.iter().map(|&i| sizes[i]).collect(), count);
        while !search.fits() && (search.swap() || search.resize()) {}
        let miss = if search.fits() { 0 } else { search.miss() };
        let score = (miss, search.inside.len().abs_diff(tenth));
        if score < best.0 {
            best = (score, search.inside.iter().map(|t| order[t.1]).collect());
        }
        if score == (0, 0) {
            break;
        }
    }
    best.1.sort_unstable();
    best.1
}

/// Moves tensors, each a size and a place in the shuffle, while that brings the bytes nearer to
/// a tenth.
struct Search {
    sizes: Vec<u64>,
    inside: BTreeSet<(u64, usize)>,
    outside: BTreeSet<(u64, usize)>,
    bytes: u64,
    total: u64,
}

impl Search {
    fn new(sizes: Vec<u64>, count: usize) -> Self {
        let tensors = || sizes.iter().copied().zip(0..);
        Self {
            inside: tensors().take(count).collect(),
            outside: tensors().skip(count).collect(),
            bytes: sizes[..count].iter().sum(),
            total: sizes.iter().sum(),
            sizes,
        }
    }

    fn fits(&self) -> bool {
        fits(self.bytes, self.total)
    }

    fn miss(&self) -> u64 {
        self.bytes.abs_diff(self.total / 10)
    }

    fn is_better(&self, bytes: u64) -> bool {
        !self.fits() && bytes > 0 && bytes.abs_diff(self.total / 10) < self.miss()
    }

    fn toggle(&mut self, tensor: (u64, usize)) {
        if self.inside.remove(&tensor) {
            self.outside.insert(tensor);
            self.bytes -= tensor.0;
        } else {
            self.outside.remove(&tensor);
            self.inside.insert(tensor);
            self.bytes += tensor.0;
        }
    }

    /// Exchanges tensors, which keeps their number. Says whether any moved.
    fn swap(&mut self) -> bool {
        let before = self.bytes;
        for old in self.inside.clone().into_iter().rev() {
            let rest = self.bytes - old.0;
            let ideal = ((self.total / 10).saturating_sub(rest), 0);
            let below = self.outside.range(..ideal).next_back();
            let neighbours = below.into_iter().chain(self.outside.range(ideal..).next());
            let new = neighbours.min_by_key(|new| new.0.abs_diff(ideal.0));
            if let Some(&new) = new.filter(|new| self.is_better(rest + new.0)) {
                self.toggle(old);
                self.toggle(new);
            }
        }
        self.bytes != before
    }

    /// Adds or drops tensors. Says whether any moved.
    fn resize(&mut self) -> bool {
        let before = self.bytes;
        for place in 0..self.sizes.len() {
            let tensor = (self.sizes[place], place);
            let bytes = match self.inside.contains(&tensor) {
                true => self.bytes - tensor.0,
                false => self.bytes + tensor.0,
            };
            if self.is_better(bytes) {
                self.toggle(tensor);
            }
        }
        self.bytes != before
    }
}
