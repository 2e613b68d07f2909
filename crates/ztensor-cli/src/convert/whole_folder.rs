//! Converts a model's folder: the weights are written anew, and the other files are copied.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ztensor::{Checkpoint, FileFormat, NewTensor, Progress, Reader, display_name};

use super::{Args, in_place};
use crate::folder::{Folder, name_in_source};
use crate::terminal;

/// A folder with one of these holds a model in each of several sub-folders.
const LISTS_OF_MODELS: [&str; 2] = ["model_index.json", "modules.json"];
/// Settings and graphs that a reader may open along with the weights.
const OTHER_SETTINGS: [&str; 4] = [
    "config.json",
    "router_config.json",
    "saved_model.pb",
    "saved_model.pbtxt",
];
/// Hugging Face's libraries look for these names, and for no other, where they find them.
const OWN_NAMES: [&str; 2] = ["diffusion_pytorch_model", "adapter_model"];
/// What a folder calls its model in one format or another.
const MODEL_NAMES: [&str; 6] = [
    "model",
    "pytorch_model",
    "tf_model",
    "flax_model",
    "diffusion_pytorch_model",
    "diffusion_flax_model",
];

pub fn convert(args: &Args, reader: &Reader) -> Result<()> {
    let name = display_name(&args.output);
    let Some(folder) = Folder::of(&args.model.path, reader)? else {
        bail!("{name}: this names a folder, and the input is a file; name the file to write");
    };
    ensure!(
        !reader.is_local() || !same_file::is_same_file(&folder.root, &args.output).unwrap_or(false),
        "{name}: this is the input; name another folder, or the file to write in this one"
    );
    let listed = folder.files();
    let mut files = listed.with_context(|| folder.describe(&folder.root))?;
    let is_entry = |name: &str| {
        let path = folder.root.join(name);
        !files.iter().any(|file| file.starts_with(&path))
    };
    terminal::report_some_skipped(reader, is_entry);
    if let (true, Ok(output)) = (reader.is_local(), args.output.canonicalize()) {
        // An earlier output may lie inside the input.
        let inside = output.strip_prefix(folder.root.canonicalize()?).ok();
        files.retain(|file| inside.is_none_or(|it| !file.starts_with(folder.root.join(it))));
    }

    let vectors = args.open_vectors(reader)?;
    let models = models(args, reader, vectors.as_ref(), &folder)?;
    for (file, model) in &models {
        check_output(args, reader, &args.output.join(file), model)?;
    }
    super::check_archive(reader)?;
    for (file, model) in &models {
        let output = args.output.join(file);
        create_folder_of(&output)?;
        let tally = terminal::count(model.len() as u64, "tensor");
        super::save(args, model, &output, &tally)?;
    }

    let of_model = files_of_model(args, reader, &folder);
    let (write, mut copied) = (args.write_options(Progress::new()), 0);
    for file in &files {
        let relative = file.strip_prefix(&folder.root)?;
        // Orbax merges the databases of its processes, and no read needs all their files.
        let is_merged = reader.file_format() == FileFormat::Zarr
            && name_in_source(relative).contains("ocdbt.process_");
        if of_model.contains(&**file) || is_merged {
            continue;
        }
        if models.keys().any(|new| is_same_model(relative, new)) {
            terminal::report(format_args!(
                "warning: {} is not copied, since a loader could take it for the converted model",
                folder.describe(file)
            ));
            continue;
        }
        let output = args.output.join(relative);
        create_folder_of(&output)?;
        write.write_file(&output, folder.open_bytes(file)?)?;
        #[cfg(unix)]
        if reader.is_local() {
            use std::os::unix::fs::PermissionsExt;
            // A later conversion must be able to replace it. Some mounts have no permissions.
            let mode = fs::metadata(file)?.permissions().mode() & 0o777 | 0o200;
            let _ = fs::set_permissions(&output, fs::Permissions::from_mode(mode));
        }
        copied += 1;
    }
    let copied = terminal::count(copied, "other file");
    terminal::print(|out| writeln!(out, "{}: copied {copied}", terminal::escape(name)))
}

/// The files that the new weights stand for. Others were opened only to find the model among them,
/// such as a projector or a pickled vocabulary.
fn files_of_model<'r>(args: &Args, reader: &'r Reader, folder: &Folder) -> BTreeSet<&'r Path> {
    let skipped = reader.skipped().iter();
    let passed_over = BTreeSet::from_iter(skipped.map(|it| folder.root.join(&it.name)));
    let objects = reader.tensors().iter();
    let with_data = objects.flat_map(|(_, it)| it.components.iter().map(|(_, it)| it.file()));
    let with_data = BTreeSet::from_iter(with_data);
    let has_no_tensors = |file: &Path| {
        let alone = folder.open_model(file, &args.model.limits.options());
        alone.is_ok_and(|it| it.tensors().is_empty())
    };
    let is_other = |file: &Path| {
        (LISTS_OF_MODELS.iter().chain(&OTHER_SETTINGS)).any(|it| file.ends_with(it))
            || passed_over.contains(file)
            || FileFormat::from_name(file).is_some() && has_no_tensors(file)
    };
    let opened = reader.paths().enumerate();
    let own = opened.filter(|(at, file)| with_data.contains(at) || !is_other(file));
    own.map(|(_, file)| file).collect()
}

/// What to write, by its path below the output.
fn models<'r>(
    args: &Args,
    reader: &'r Reader,
    vectors: Option<&'r Reader>,
    folder: &Folder,
) -> Result<BTreeMap<PathBuf, Checkpoint<'r>>> {
    let paths = Vec::from_iter(reader.paths());
    let file_of = |object: &ztensor::Object| {
        let (_, component) = object.components.iter().next()?;
        paths.get(component.file())?.strip_prefix(&folder.root).ok()
    };
    let new_name = |old: Option<&Path>| {
        let stem = old.map(first_word).filter(|it| OWN_NAMES.contains(&&**it));
        PathBuf::from(format!(
            "{}.{}",
            stem.as_deref().unwrap_or("model"),
            args.format()
        ))
    };
    let mut models = BTreeMap::<_, Checkpoint>::new();
    let is_list = |name: &&str| paths.contains(&&*folder.root.join(name));
    if LISTS_OF_MODELS.iter().any(is_list) {
        ensure!(
            args.select.is_none(),
            "{}: it holds several models, and --select would leave the others without weights; convert one model's own folder, or name a file to write",
            display_name(&args.model.path)
        );
        ensure!(
            args.tensors_only || reader.is_flat() || reader.state().has_only_tensors(),
            "{}: one of its models holds plain values beside its tensors; convert each by itself, or give --tensors-only",
            display_name(&args.model.path)
        );
        for (name, object) in reader.tensors().iter() {
            let file = file_of(object);
            let below = file.and_then(Path::parent).unwrap_or(Path::new(""));
            let own_name = name.strip_prefix(&format!("{}/", name_in_source(below)));
            let model = models.entry(below.join(new_name(file))).or_insert_with(|| {
                let mut model = Checkpoint::new();
                // The reader has the metadata of all the models, of which the first one's stands.
                let options = args.model.limits.options();
                let own =
                    file.and_then(|it| folder.open_model(&folder.root.join(it), &options).ok());
                let attributes = own.as_ref().unwrap_or(reader).attributes();
                model.attributes_mut().clone_from(attributes);
                model.attributes_mut().remove(ztensor::State::KEY);
                model
            });
            model.push(NewTensor::from_reader(reader, name)?.rename(own_name.unwrap_or(name)));
        }
    } else {
        let file = reader.tensors().iter().find_map(|(_, it)| file_of(it));
        models.insert(new_name(file), args.copy_of(reader, vectors)?);
    }
    // A folder that came from torch by way of `.zt` no longer says so, and transformers asks.
    let is_for_torch = matches!(
        reader.file_format(),
        FileFormat::Zt | FileFormat::SafeTensors
    );
    if is_for_torch && args.format() == FileFormat::SafeTensors {
        for model in models.values_mut() {
            let attributes = model.attributes_mut();
            attributes.entry("format".into()).or_insert("pt".into());
        }
    }
    Ok(models)
}

/// Refuses, before anything is written, what would fail or leave the folder loading other weights.
fn check_output(args: &Args, reader: &Reader, output: &Path, model: &Checkpoint) -> Result<()> {
    args.save_options(Progress::new()).check(model, output)?;
    ensure!(
        !reader.is_local() || !in_place::replaces_input(reader, output)?,
        "{}: this is a file of the input; choose another output",
        display_name(output)
    );
    let index = output.with_added_extension("index.json");
    let beside = output.parent().and_then(|folder| fs::read_dir(folder).ok());
    for old in beside.into_iter().flatten().flatten().map(|it| it.path()) {
        let is_shard = old.extension() == output.extension() && in_place::is_numbered(&old);
        let is_replaced = old == output || old == index || is_shard && index.exists();
        ensure!(
            is_replaced || !is_same_model(&old, output),
            "{}: a loader could take this for the converted model; remove it, or choose another output",
            display_name(&old)
        );
    }
    Ok(())
}

/// Whether `file` has a name that the model in `new` would have in another format or in shards.
fn is_same_model(file: &Path, new: &Path) -> bool {
    let word = first_word(file);
    let is_named_so = word == first_word(new) || MODEL_NAMES.contains(&&*word);
    is_named_so && file.parent() == new.parent() && FileFormat::from_name(file).is_some()
}

fn first_word(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let word = name.split(['.', '-']).next().unwrap_or_default();
    word.to_lowercase()
}

fn create_folder_of(file: &Path) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder).with_context(|| display_name(folder))
}
