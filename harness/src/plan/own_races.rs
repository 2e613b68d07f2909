//! The cells of the user's own loaders: whom they meet, and on what, unless the user says.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use ztbench_worker::writer_of;

use super::built_in::PYTHON_SET;
use super::group::or;
use super::own::{PYTHON, USUAL_FORMAT, format_of};
use super::sweep::required;
use super::{Count, Entry, Group, LoaderFlags, Roster, Sweep, Workers, rehearsal};
use crate::client::WorkerCommand;
use crate::model::{Cache, Distribution, Role, Scenario};
use crate::peers;

/// The sets of a gate of the user's loader, with their MiB. A verdict takes dozens of samples.
const GATE_SETS: [(Distribution, u64); 3] = [
    (Distribution::Large, 100),
    (Distribution::Mixed, 64),
    (Distribution::Small, 16),
];

impl Sweep {
    /// A few short warm loads, as far as `flags` do not choose others. They have no contenders yet.
    pub fn of_short_loads(name: &str, flags: &Group) -> Self {
        let group = Group {
            scenario: or(&flags.scenario, &[Scenario::Fastest]),
            cache: or(&flags.cache, &[Cache::Warm]),
            ..flags.clone()
        };
        let on_set = |dist: Distribution| {
            let usual = GATE_SETS.iter().find(|set| set.0 == dist);
            Group {
                dist: vec![dist],
                size: or(&flags.size, &[Count(usual.unwrap_or(&GATE_SETS[1]).1)]),
                ..group.clone()
            }
        };
        let groups = match flags.model.is_empty() && flags.elements.is_empty() {
            true => Vec::from_iter(
                or(&flags.dist, &GATE_SETS.map(|set| set.0))
                    .into_iter()
                    .map(on_set),
            ),
            false => vec![group],
        };
        Self {
            name: name.into(),
            groups: groups.into_iter().map(|group| (group, 0..0)).collect(),
            ..Self::default()
        }
    }

    /// Times the loaders of `flags` on the very files of each model that they can read.
    pub fn prefer_models_as_they_are(&mut self, flags: &LoaderFlags) {
        let wanted = flags.format().map(|format| format.0);
        let is_readable = |model: &_| wanted.is_none() || format_of(model) == wanted;
        for (group, _) in self.groups.iter_mut().filter(|_| flags.saver.is_empty()) {
            let mut models = group.model.iter().map(AsRef::<Path>::as_ref);
            group.as_is |= !group.model.is_empty() && models.all(is_readable);
        }
    }

    /// Makes `names` the contenders of every group, beside the user's own that it has already.
    pub fn replace_built_in_contenders(&mut self, names: &[String]) {
        for index in 0..self.groups.len() {
            let mut kept = self.groups[index].0.formats.clone();
            kept.retain(|name| self.is_own(name));
            let group = &mut self.groups[index].0;
            (group.formats, group.optional) = ([names, &kept].concat(), Vec::new());
        }
    }

    /// Enters the loaders `names` in every group, and gathers all contenders. In the sweep of
    /// `run` they meet `raw`, their format's usual loader and ours, unless others are named.
    pub fn enter_loaders(&mut self, names: &[String], workers: Workers) -> Result<Roster> {
        let is_run = self.source.is_none() && !names.is_empty();
        let chooses_rivals = is_run && self.groups[0].0.names_nobody();
        for (group, _) in self.groups.iter_mut().filter(|_| !names.is_empty()) {
            if is_run {
                group.scenario = or(&group.scenario, &[Scenario::Fastest]);
            }
            if chooses_rivals {
                group.formats = vec!["raw".into()];
                group.optional = vec![PYTHON_SET.into()];
            } else if group.as_is && group.names_nobody() {
                continue;
            }
            group.formats = [required(group), names.to_vec()].concat();
        }
        let roster = self.gather(&self.own_workers(workers.python, None)?, workers)?;
        if chooses_rivals {
            self.choose_rivals(names, &roster)?;
        }
        Ok(roster)
    }

    /// All contenders, of which the user's run in `own`.
    pub fn gather(
        &self,
        own: &BTreeMap<String, WorkerCommand>,
        workers: Workers,
    ) -> Result<Roster> {
        // The user's interpreter probably has the usual loader too.
        let is_only_python = self.has_functions() && peers::installed().is_none();
        let python = (workers.python).or(is_only_python.then_some(Path::new(PYTHON)));
        let roster = Roster::gather(&self.contender_names(), own, Workers { python, ..workers })?;
        for format in self
            .functions
            .values()
            .filter_map(|it| self.format_given_to(it))
        {
            let can_write = |it: &&_| can_run(it) && !self.is_own(writer_of(&format));
            if let Some(writer) = roster
                .get(writer_of(&format))
                .map(|it| &**it)
                .filter(can_write)
            {
                rehearsal::write(&format, writer).context("cannot write a file to rehearse on")?;
            }
        }
        Ok(roster)
    }

    fn choose_rivals(&mut self, names: &[String], roster: &Roster) -> Result<()> {
        let group = &mut self.groups[0].0;
        let own = Vec::from_iter(names.iter().filter_map(|name| roster.get(name)));
        let formats = match group.as_is {
            true => Vec::from_iter(group.model.iter().filter_map(|it| format_of(it))),
            false => Vec::from_iter(own.iter().map(|it| it.contender.format.clone())),
        };
        let built_in = || {
            roster
                .iter()
                .filter(|it| it.worker.folder.is_none() && can_run(it))
        };
        let lists =
            |entry: &Entry, format: &str| entry.contender.reads.iter().any(|it| it == format);
        let mut baselines = Vec::new();
        group.optional.clear();
        for format in &formats {
            // A format of the user's own meets the one that most people use.
            let is_known = group.as_is || built_in().any(|it| lists(it, format));
            let format = if is_known { format } else { USUAL_FORMAT };
            let rivals =
                built_in().filter(|it| it.profile.role == Role::Rival && lists(it, format));
            let usual = rivals.filter(|it| it.contender.usual_rank.is_some());
            let has_scenarios =
                |it: &Entry| group.scenario.iter().all(|&s| it.contender.supports(s));
            let usual = usual.min_by_key(|it| (!has_scenarios(it), it.contender.usual_rank));
            // Ours is called from the same language, if it is installed there.
            let ours = built_in().filter(|it| it.profile.role == Role::Ours);
            let ours = ours.filter(|it| roster.reads_as_is(it, format, false));
            let ours = ours.min_by_key(|it| !it.contender.has_backend);
            let chosen = usual.into_iter().chain(ours);
            group
                .formats
                .extend(chosen.map(|it| it.contender.name.clone()));
            baselines.extend(usual.map(|it| it.contender.name.clone()));
        }
        let writes = own.iter().any(|it| it.contender.file_of.is_none());
        group.time_writes = Some(writes);
        let baseline = &mut self.settings.baseline;
        *baseline = baseline.take().or(baselines.into_iter().next());
        Ok(())
    }
}

fn can_run(entry: &Entry) -> bool {
    entry.contender.unavailable.is_none()
}
