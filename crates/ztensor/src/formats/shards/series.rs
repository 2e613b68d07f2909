//! Files with names such as `model-00001-of-00003.safetensors`.

use std::collections::BTreeMap;

/// The files of one series that a folder holds.
#[derive(Debug)]
pub(super) struct Series<'a> {
    pattern: Pattern<'a>,
    present: BTreeMap<u32, &'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern<'a> {
    /// Up to the number.
    stem: &'a str,
    count: u32,
    /// From the count on.
    ending: &'a str,
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

impl<'a> Pattern<'a> {
    /// The series that a name belongs to, and its number in it.
    fn of(name: &'a str) -> Option<(Self, u32)> {
        let (start, ending) = name.rsplit_once("-of-")?;
        let stem = start.trim_end_matches(is_digit);
        let number = start[stem.len()..].parse().ok()?;
        let count = ending.split_once('.')?.0.parse().ok()?;
        let pattern = Self {
            stem,
            count,
            ending,
        };
        (number <= count).then_some((pattern, number))
    }
}

/// Whether the name is that of one file in a series of several.
pub(super) fn is_numbered(name: &str) -> bool {
    Pattern::of(name).is_some_and(|(pattern, _)| pattern.count > 1)
}

impl<'a> Series<'a> {
    /// Sorts names into series, and those that are in none.
    pub(super) fn among(names: impl Iterator<Item = &'a str>) -> (Vec<Self>, Vec<&'a str>) {
        let (mut found, mut others) = (BTreeMap::<_, BTreeMap<_, _>>::new(), Vec::new());
        for name in names {
            match Pattern::of(name) {
                Some((pattern, number)) => {
                    found.entry(pattern).or_default().insert(number, name);
                }
                None => others.push(name),
            }
        }
        let series = found
            .into_iter()
            .map(|(pattern, present)| Self { pattern, present });
        (series.collect(), others)
    }

    pub(super) fn present(&self) -> impl Iterator<Item = &'a str> {
        self.present.values().copied()
    }

    /// The name of the first file that the folder lacks.
    ///
    /// A series that starts at 0 ends either at its count or one before it. Both are in use.
    pub(super) fn missing(&self) -> Option<String> {
        let count = self.pattern.count;
        let last = match self.present.contains_key(&0) {
            true => count.saturating_sub(1),
            false => count,
        };
        let number = (1..=last).find(|number| !self.present.contains_key(number))?;
        self.name(number)
    }

    /// The name of the file that a series from 0 lacks if it runs to its count.
    pub(super) fn possibly_missing(&self) -> Option<String> {
        let count = self.pattern.count;
        self.name(count)
            .filter(|_| !self.present.contains_key(&count))
    }

    fn name(&self, number: u32) -> Option<String> {
        let Pattern { stem, ending, .. } = self.pattern;
        let digits = self.present().next()?.len() - stem.len() - "-of-".len() - ending.len();
        Some(format!("{stem}{number:0digits$}-of-{ending}"))
    }

    /// What the model would be called as one file.
    pub(super) fn plain_name(&self) -> String {
        let Pattern { stem, ending, .. } = self.pattern;
        let stem = stem.trim_end_matches(['-', '_', '.']);
        format!("{stem}{}", ending.trim_start_matches(is_digit))
    }
}
