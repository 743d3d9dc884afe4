//! Files that appear only when they are complete.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cleanup;
use crate::error::{Context, Result, fail};

/// Every folder that we make for our own use has a name that begins with this.
pub const HIDDEN: &str = ".dedupipe-";
pub const TEMPORARY: &str = ".dedupipe-tmp-";
pub const LOCK: &str = "lock";

/// How long to wait for a lock: a process that was just killed takes a moment to let go.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// Takes the lock file at `path`, making it and its folder if need be. None: another process has it.
pub fn try_lock(path: &Path, patience: Duration) -> Result<Option<File>> {
    let deadline = Instant::now() + patience;
    loop {
        let folder = parent(path);
        fs::create_dir_all(folder).at(parent(folder).display())?;
        let opened = File::options().create(true).append(true).open(path);
        match opened.map(|file| (file.try_lock(), file)) {
            // The last holder may have removed the file between our opening and locking it.
            Ok((Ok(()), file)) if fs::metadata(path).ok().map(|now| now.ino()) == Some(file.metadata()?.ino()) => {
                return Ok(Some(file));
            }
            // Some cluster file systems are mounted without locks; they get no protection.
            Ok((Err(TryLockError::Error(error)), file)) if error.kind() == std::io::ErrorKind::Unsupported => {
                return Ok(Some(file));
            }
            Ok((Err(TryLockError::Error(error)), _)) => return Err(error).at(path.display()),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(error).at(path.display()),
            _ if Instant::now() >= deadline => return Ok(None),
            _ => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Waits until a file's content, or a folder's list of names, is on disk.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path.display())
}

/// Replaces a small file in one step; durably, if asked.
pub fn write_file(path: &Path, content: &[u8], durable: bool) -> Result<()> {
    let staging = Staging::new(parent(path), vec![path.to_owned()])?;
    std::io::Write::write_all(&mut staging.create(0)?, content).at(path.display())?;
    staging.commit(durable)
}

/// Gives a finished file a second name, by copying it if a link cannot be made.
pub fn duplicate(file: &Path, name: &Path) -> std::io::Result<()> {
    let _ = fs::remove_file(name);
    fs::hard_link(file, name).or_else(|_| fs::copy(file, name).map(drop))
}

/// Whether something is a folder of this user's, and not a link to one.
pub fn is_own_folder(metadata: &fs::Metadata) -> bool {
    metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Removes what killed runs left in `folder`.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(TEMPORARY.as_bytes())
            && entry.metadata().is_ok_and(|metadata| is_own_folder(&metadata))
            && let Ok(Some(_abandoned)) = try_lock(&entry.path().join(LOCK), Duration::ZERO)
        {
            cleanup::remove(&entry.path());
        }
    }
}

/// A set of files, written in a hidden folder and renamed into place together at the end.
/// Dropping it, or a signal, removes them; after a kill, the next run for the same target does.
pub struct Staging {
    folder: PathBuf,
    targets: Vec<PathBuf>,
    _lock: File,
}

impl Staging {
    /// Prepares to write `targets`, which are on the same file system as `folder`.
    pub fn new(folder: &Path, targets: Vec<PathBuf>) -> Result<Self> {
        let first = targets.first().map_or(folder, PathBuf::as_path);
        let name = first.strip_prefix(folder).unwrap_or(first).as_os_str().as_encoded_bytes();
        let folder = folder.join(format!("{TEMPORARY}{:016x}", xxhash_rust::xxh3::xxh3_64(name)));
        let mut pending = cleanup::pending();
        let Some(lock) = try_lock(&folder.join(LOCK), PATIENCE)? else {
            fail!("{}: another job is writing this file", first.display());
        };
        pending.track(&folder);
        Ok(Self { folder, targets, _lock: lock })
    }

    pub fn targets(&self) -> &[PathBuf] {
        &self.targets
    }

    pub fn staged(&self, index: usize) -> PathBuf {
        self.folder.join(index.to_string())
    }

    /// Opens the file that will become target `index`, with the permissions of any that it replaces.
    pub fn create(&self, index: usize) -> Result<File> {
        let target = &self.targets[index];
        let file = File::create(self.staged(index)).at(target.display())?;
        if let Ok(old) = fs::metadata(target) {
            let _ = file.set_permissions(old.permissions());
        }
        Ok(file)
    }

    /// Renames every file into place. If `durable`, they also survive a power cut from then on.
    pub fn commit(self, durable: bool) -> Result<()> {
        let folders: std::collections::BTreeSet<&Path> = self.targets.iter().map(|target| parent(target)).collect();
        for folder in &folders {
            fs::create_dir_all(folder).at(folder.display())?;
        }
        if durable {
            (0..self.targets.len()).try_for_each(|index| sync(&self.staged(index)))?;
        }
        let uninterrupted = cleanup::pending();
        for (index, target) in self.targets.iter().enumerate() {
            fs::rename(self.staged(index), target).at(target.display())?;
        }
        drop(uninterrupted);
        if durable {
            let top = parent(&self.folder);
            let above = folders.iter().flat_map(|folder| folder.ancestors().take_while(|above| above.starts_with(top)));
            above.chain([top]).collect::<std::collections::BTreeSet<_>>().into_iter().try_for_each(sync)?;
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut pending = cleanup::pending();
        cleanup::remove(&self.folder);
        pending.release(&self.folder);
    }
}
