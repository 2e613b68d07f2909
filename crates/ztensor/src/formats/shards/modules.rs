//! Folders whose model is several models: diffusers pipelines and sentence-transformers.
//!
//! The tensors of a sub-folder are named `FOLDER/NAME`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::folder::Folder;
use super::index::parse_json;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::FileFormat;
use crate::framing::json::read_json;
use crate::source::path_below;

const PIPELINE: &str = "model_index.json";
const MODULES: &str = "modules.json";
const ROUTER: &str = "router_config.json";
/// The modules of sentence-transformers that cannot do without weights.
const WITH_WEIGHTS: &[&str] = &["Transformer", "Dense", "StaticEmbedding", "CLIPModel"];

/// Adds the models in a folder of either kind. `None` for any other folder.
pub(super) fn parse(folder: &Folder, builder: &mut Builder) -> Outcome<Option<FileFormat>> {
    let format = if folder.has_file(PIPELINE) {
        parse_pipeline(folder, builder)?
    } else if folder.has_file(MODULES) {
        parse_modules(folder, builder)?
    } else {
        return Ok(None);
    };
    format.map(Some).ok_or_else(|| folder.no_model(builder))
}

fn parse_pipeline(top: &Folder, builder: &mut Builder) -> Outcome<Option<FileFormat>> {
    let index: BTreeMap<String, Component> = json(top, PIPELINE, builder)?;
    let listed = index
        .iter()
        .filter(|(key, it)| matches!(it, Component::Class(..)) && !key.starts_with('_'));
    let listed = BTreeSet::from_iter(listed.map(|(key, _)| key.as_str()));
    let present = BTreeSet::from_iter(top.folders());
    for name in listed.difference(&present) {
        builder.skip(
            &format!("{name}/"),
            "the pipeline lists this folder, but it is missing",
        )?;
    }
    let mut format = None;
    for name in present {
        let folder = Folder::list(top.path.join(name), builder)?;
        match add_model(&folder, name, builder) {
            Ok(Some(found)) => format = format.or(Some(found)),
            // Schedulers and tokenizers give their settings other names.
            Ok(None) if listed.contains(name) && folder.has_file("config.json") => builder.skip(
                &format!("{name}/"),
                "this part of the pipeline has no weights",
            )?,
            Ok(None) => {}
            Err(fault) if listed.contains(name) => return Err(fault),
            Err(fault) => builder.skip(&format!("{name}/"), fault)?,
        }
    }
    Ok(format)
}

fn parse_modules(top: &Folder, builder: &mut Builder) -> Outcome<Option<FileFormat>> {
    let mut modules = Vec::new();
    for Module { path, class } in json::<Vec<Module>>(top, MODULES, builder)? {
        modules.push((path, class, true));
    }
    modules.push((String::new(), String::new(), false));
    modules.reverse();
    let (mut format, mut seen) = (None, BTreeSet::new());
    // The model at the top counts even if no module lists it, so it comes last.
    while let Some((path, class, may_route)) = modules.pop() {
        let steps = Vec::from_iter(path.split(['/', '\\']).filter(|it| !["", "."].contains(it)));
        let name = steps.join("/");
        let path = path_below(&top.path, &name)?;
        if !seen.insert(name.clone()) {
            continue;
        }
        // Git keeps no empty folder, and a module without settings has one.
        let is_there = steps
            .first()
            .is_none_or(|&first| top.folders().any(|it| it == first));
        let folder = is_there.then(|| Folder::list(path, builder)).transpose()?;
        let mut found = None;
        if let Some(folder) = folder {
            // `Asym` is the earlier name of `Router`.
            let routes = if class.ends_with(".Asym") {
                "config.json"
            } else {
                ROUTER
            };
            if may_route && folder.has_file(routes) {
                let Router { types } = json(&folder, routes, builder)?;
                let routes = types.into_iter().rev();
                modules.extend(routes.map(|(route, it)| (format!("{name}/{route}"), it, false)));
            }
            found = add_model(&folder, &name, builder)?;
        }
        let class = class.rsplit('.').next().unwrap_or_default();
        if found.is_none() && WITH_WEIGHTS.contains(&class) {
            return Err(Fault::malformed(format_args!(
                "the model is incomplete: its {class} module in \"./{name}\" has no weights"
            )));
        }
        format = format.or(found);
    }
    Ok(format)
}

fn add_model(folder: &Folder, name: &str, builder: &mut Builder) -> Outcome<Option<FileFormat>> {
    let parsed = folder.parse_model(folder.named_candidates(), builder);
    let located = |fault: Fault| fault.in_file(&builder.files.describe(&folder.path));
    let Some((format, contents)) = parsed.map_err(located)? else {
        return Ok(None);
    };
    builder.absorb(contents, name)?;
    Ok(Some(format))
}

fn json<T: DeserializeOwned>(folder: &Folder, name: &str, builder: &mut Builder) -> Outcome<T> {
    let input = folder.open(name, builder)?;
    let parsed =
        read_json(&input, &builder.limits).and_then(|text| parse_json(&text, "list of modules"));
    Ok(parsed.map_err(|fault| fault.in_file(&input.name()))?)
}

/// A value in `model_index.json`.
#[derive(Deserialize)]
#[serde(untagged)]
enum Component {
    /// The library and the class.
    Class(#[expect(dead_code, reason = "only its form matters")] [String; 2]),
    Setting(IgnoredAny),
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type", default)]
    class: String,
}

/// A module that holds one sub-folder for each of its own.
#[derive(Deserialize)]
struct Router {
    types: BTreeMap<String, String>,
}
