//! The directory under which /sys and /proc are found. Nothing is ever written outside it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// The longest file is the mount table, which has a few megabytes on a host full of containers.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Its methods take and return paths as the machine itself knows them, such as `/sys/block`.
pub struct Root(PathBuf);

impl Root {
    pub fn real() -> Self {
        Self("/".into())
    }

    pub fn at(directory: &Path) -> io::Result<Self> {
        let root = Self(directory.canonicalize()?);
        if !root.locate("/proc").is_dir() || !root.locate("/sys").is_dir() {
            return Err(io::Error::other("it lacks proc/ or sys/"));
        }
        Ok(root)
    }

    pub fn is_real(&self) -> bool {
        self.0 == Path::new("/")
    }

    /// Where this process finds `path`.
    pub fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Likewise, for a path to write to or create. No link may lead it out of the root.
    pub fn locate_for_writing(&self, path: &Path) -> io::Result<PathBuf> {
        self.resolve_nearest(path)?;
        Ok(self.locate(path))
    }

    /// `path` with its links followed.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let resolved = self.locate(path).canonicalize()?;
        let inside = resolved.strip_prefix(&self.0);
        let inside = inside.map_err(|_| io::Error::other("it leads out of --root"))?;
        Ok(Path::new("/").join(inside))
    }

    /// Resolves `path`, or if it does not exist, the directory in which it would be created.
    pub fn resolve_nearest(&self, path: &Path) -> io::Result<PathBuf> {
        match (self.resolve(path), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                self.resolve_nearest(parent)
            }
            (resolved, _) => resolved,
        }
    }

    /// A file's text, trimmed. `None` if this kernel lacks the file, or this user may not read it.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let mut bytes = Vec::new();
        let file = File::open(self.locate(path)).ok()?;
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// Changes a setting of the kernel, which takes it in one write. It creates no file.
    pub fn write(&self, path: &Path, value: &str) -> io::Result<()> {
        let path = self.locate_for_writing(path)?;
        let mut file = File::options().write(true).truncate(true).open(path)?;
        file.write_all(format!("{value}\n").as_bytes())
    }

    /// The names in a directory, with `cpu2` before `cpu10`. None if it cannot be read.
    pub fn list(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.locate(directory)).into_iter().flatten();
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut names: Vec<_> = names.collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }
}
