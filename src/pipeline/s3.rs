//! S3, through s5cmd. Objects are fetched to the work folder, and finished files are uploaded from
//! it: `s5cmd pipe` would publish whatever it had got when its producer died.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::executor::ask;
use super::plan::quote;
use super::sources::{Source, Sources};
use crate::cli::flags::Args;
use crate::error::{Context, Result, fail, misuse};
use crate::job::flags::{OUTPUT, OUTPUT_DIR, QUIET, ROOT};
use crate::job::inputs::{Content, common_folder, passed_over};

const INSTALL: &str = "s5cmd (from github.com/peak/s5cmd, or conda-forge)";

pub fn check() -> Result<()> {
    ask("s5cmd", &["version"], INSTALL).map(drop)
}

pub fn url(path: &Path) -> Result<&str> {
    let Some(url) = path.to_str() else { misuse!("{}: an S3 name must be UTF-8", path.display()) };
    if url.strip_prefix("s3://").is_some_and(|name| name.is_empty() || name.starts_with('/')) {
        misuse!("{url}: the bucket's name is missing");
    }
    Ok(url)
}

fn is_bucket(url: &str) -> bool {
    url.trim_end_matches('/').matches('/').count() <= 2
}

/// Refuses a bucket or a prefix where one object is meant: s5cmd would make up a name below it.
pub fn check_output(path: &Path, is_object: bool) -> Result<()> {
    let url = url(path)?;
    if is_object && (is_bucket(url) || url.ends_with('/')) {
        misuse!("{url}: {OUTPUT} needs the name of an object; for a prefix, use {OUTPUT_DIR}");
    }
    Ok(())
}

#[derive(Deserialize)]
struct Object {
    key: String,
    #[serde(default)]
    etag: String,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    last_modified: String,
}

impl Object {
    /// Changes with the content. The ETag comes first, because uploading the same bytes again keeps it.
    fn stamp(&self) -> String {
        format!("{} {}", if self.etag.is_empty() { &self.last_modified } else { &self.etag }, self.size)
    }
}

/// The object at `url`, or else all below it, in byte order; and whether it was an object.
fn objects(url: &str) -> Result<(Vec<Object>, bool)> {
    let folder = format!("{}/", url.trim_end_matches('/'));
    let output = ask("s5cmd", &["--json", "ls", &format!("{}*", if is_bucket(url) { &folder } else { url })], INSTALL)?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() && !complaint.contains("no object found") {
        fail!("{url}: s5cmd could not list it: {}", complaint.trim());
    }
    let parsed =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<std::result::Result<_, _>>();
    let mut objects: Vec<Object> = parsed.at("the output of s5cmd ls")?;
    // s5cmd takes `*` and `?` for wildcards, and names are literal here.
    let is_object = !url.ends_with('/') && objects.iter().any(|object| object.key == url);
    objects.retain(|object| {
        if is_object { object.key == url } else { object.key.starts_with(&folder) && !object.key.ends_with('/') }
    });
    objects.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok((objects, is_object))
}

/// Whether these objects, all at or below `prefix`, exist.
pub fn has_all(prefix: &Path, wanted: &[PathBuf]) -> Result<bool> {
    let found: HashSet<PathBuf> = objects(url(prefix)?)?.0.into_iter().map(|object| object.key.into()).collect();
    Ok(wanted.iter().all(|key| found.contains(key)))
}

/// Where an object or prefix lies in the local copy.
fn local(mirror: &Path, url: &str) -> Result<PathBuf> {
    let name = url.strip_prefix("s3://").unwrap_or(url).trim_end_matches('/');
    if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        fail!("{url}: a key with an empty, . or .. part cannot be made a file name");
    }
    Ok(mirror.join(name))
}

/// Lists the operands' objects, as files that are yet to be fetched into `mirror`.
pub fn list(args: &Args, content: Content, mirror: &Path) -> Result<Sources> {
    let (mut found, mut seen, mut root, mut others) = (Vec::new(), HashSet::new(), None, 0);
    let output =
        args.path(&OUTPUT_DIR).and_then(Path::to_str).map(|output| format!("{}/", output.trim_end_matches('/')));
    for operand in &args.operands {
        let operand = url(Path::new(operand))?;
        if output.as_ref().is_some_and(|output| output.starts_with(&format!("{}/", operand.trim_end_matches('/')))) {
            fail!(
                "{operand}: refusing to write the output inside an input, where a later run would read or replace it"
            );
        }
        let (mut objects, is_object) = objects(operand)?;
        let listed = objects.len();
        objects
            .retain(|object| is_object || content.wants(object.key.rsplit('/').next().unwrap_or_default().as_bytes()));
        others += listed - objects.len();
        if objects.is_empty() {
            let why = if listed > 0 { passed_over(listed, content) } else { "names are literal, not patterns".into() };
            fail!("{operand}: no such object, and no input files below it; {why}");
        }
        let path = local(mirror, operand)?;
        root = Some(common_folder(root, if is_object { crate::io::staging::parent(&path) } else { &path }));
        found.extend(
            objects.into_iter().filter(|object| seen.insert(object.key.clone())).map(|object| (operand, object)),
        );
    }
    if others > 0 && !args.has(&QUIET) {
        crate::cli::terminal::say(args.command.name, passed_over(others, content));
    }
    let root = args.path(&ROOT).map(|root| local(mirror, url(root)?)).transpose()?.or(root).unwrap_or_default();
    let source = |(operand, object): (&str, Object)| {
        let (stamp, Object { key, size, .. }) = (object.stamp(), object);
        let path = local(mirror, &key)?;
        let Ok(relative) = path.strip_prefix(&root) else { misuse!("{key} is not below {ROOT}") };
        Ok(Source {
            relative: Some(relative.into()),
            path: path.into(),
            size,
            stamp,
            operand: Some(operand.into()),
            url: Some(key),
        })
    };
    Ok(Sources {
        files: found.into_iter().map(source).collect::<Result<_>>()?,
        root: root.into(),
        rooted: true,
        spooled: false,
    })
}

/// One of these objects that is not as it was listed. s5cmd cannot fetch by ETag, so a copy
/// is known to be of the listed content only when a later listing agrees.
pub fn first_changed(sources: &[Source]) -> Result<Option<String>> {
    for sources in sources.chunk_by(|a, b| a.operand == b.operand) {
        let Some(operand) = &sources[0].operand else { continue };
        let now: HashMap<String, String> =
            objects(operand)?.0.into_iter().map(|object| (object.key.clone(), object.stamp())).collect();
        let changed = |source: &Source| source.url.clone().filter(|url| now.get(url) != Some(&source.stamp));
        if let Some(url) = sources.iter().find_map(changed) {
            return Ok(Some(url));
        }
    }
    Ok(None)
}

/// A line of bash that copies each file or object to its place. s5cmd retries each ten times.
pub fn copy(pairs: &[(&Path, &Path)]) -> Result<String> {
    // ssh passes on no variables, and without these a host would turn to Amazon. Keys are never
    // written to a plan: each host has its own.
    let setting = |name| Some(format!("{name}={} ", quote(std::env::var_os(name)?)));
    let s5cmd: String = ["S3_ENDPOINT_URL", "AWS_REGION"].into_iter().filter_map(setting).collect();
    let s5cmd = s5cmd + "s5cmd --log error";
    let (mut batch, mut commands) = (Vec::new(), Vec::new());
    for &(from, to) in pairs {
        let (from, to) = (url(from)?, url(to)?);
        // `s5cmd run` reads one command a line, and splits it as a POSIX shell would.
        if from.contains(['\n', '\r']) || to.contains(['\n', '\r']) {
            commands.push(format!("{s5cmd} cp --raw {} {}", quote(from), quote(to)));
        } else {
            let [from, to] = [from, to].map(|name| name.replace('\'', r"'\''"));
            batch.push(quote(format!("cp --raw '{from}' '{to}'")));
        }
    }
    if !batch.is_empty() {
        commands.push(format!("printf '%s\\n' {} | {s5cmd} --numworkers 32 run", batch.join(" ")));
    }
    Ok(commands.join(" && "))
}
