//! The simulated directory tree: what it lists, what is durable, and the changes in between.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Node {
    File(usize),
    Directory(usize),
}

const ROOT: Node = Node::Directory(0);

/// A directory, and a name in it.
type Entry = (usize, String);
/// What some entries became, together or not at all.
type Edits = Vec<(Entry, Option<Node>)>;

#[derive(Clone, Default)]
pub(super) struct Names {
    current: BTreeMap<Entry, Node>,
    durable: BTreeMap<Entry, Node>,
    /// Oldest first, each with the moment it completed.
    unsynced: Vec<(u64, Edits)>,
    last_directory: usize,
}

impl Names {
    pub(super) fn find(&self, path: &Path) -> io::Result<Node> {
        if !matches!(path.components().next_back(), Some(Component::Normal(_))) {
            return Ok(ROOT);
        }
        let node = self.current.get(&self.entry(path)?);
        node.copied().ok_or(ErrorKind::NotFound.into())
    }

    pub(super) fn file(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::File(file) => Ok(file),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub(super) fn directory(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub(super) fn list(&self, directory: usize) -> impl Iterator<Item = (&str, Node)> {
        self.current
            .range((directory, String::new())..(directory + 1, String::new()))
            .map(|((_, name), node)| (name.as_str(), *node))
    }

    /// Everything under `path` and then `path` itself: each directory follows its contents.
    pub(super) fn walk(&self, path: &Path) -> io::Result<Vec<(PathBuf, Node)>> {
        let node = self.find(path)?;
        let mut found = Vec::new();
        if let Node::Directory(directory) = node {
            for (name, _) in self.list(directory) {
                found.extend(self.walk(&path.join(name))?);
            }
        }
        found.push((path.to_owned(), node));
        Ok(found)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = usize> {
        self.current.values().filter_map(|node| match node {
            Node::File(file) => Some(*file),
            Node::Directory(_) => None,
        })
    }

    pub(super) fn create_directory(&mut self, moment: u64, path: &Path) -> io::Result<()> {
        match self.find(path) {
            Ok(Node::Directory(_)) => Ok(()),
            Ok(Node::File(_)) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => {
                self.last_directory += 1;
                self.set(moment, path, Some(Node::Directory(self.last_directory)))
            }
        }
    }

    pub(super) fn set(&mut self, moment: u64, path: &Path, node: Option<Node>) -> io::Result<()> {
        self.edit(moment, vec![(self.entry(path)?, node)]);
        Ok(())
    }

    /// Each name goes by itself, so a crash can leave any of them.
    pub(super) fn remove_tree(&mut self, moment: u64, path: &Path) -> io::Result<()> {
        let tree = self.walk(path)?;
        tree.iter()
            .try_for_each(|(path, _)| self.set(moment, path, None))
    }

    pub(super) fn rename(&mut self, moment: u64, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.find(from)?;
        if let Ok(occupied) = self.directory(to)
            && self.list(occupied).next().is_some()
        {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let edits = vec![(self.entry(from)?, None), (self.entry(to)?, Some(node))];
        self.edit(moment, edits);
        Ok(())
    }

    /// A sync covers only what had completed when it began.
    pub(super) fn sync(&mut self, directory: usize, began: u64) {
        for (done, edits) in std::mem::take(&mut self.unsynced) {
            if done >= began || edits.iter().all(|((parent, _), _)| *parent != directory) {
                self.unsynced.push((done, edits));
                continue;
            }
            // A rename between directories overtakes what the other one has not synced.
            for (_, earlier) in &mut self.unsynced {
                earlier.retain(|(entry, _)| edits.iter().all(|(later, _)| later != entry));
            }
            apply(&mut self.durable, &edits);
        }
    }

    pub(super) fn lose_power(&mut self, random: &mut Rng) {
        for (_, edits) in self.unsynced.drain(..) {
            if random.bool() {
                apply(&mut self.durable, &edits);
            }
        }
        // A directory that lost its name takes its contents with it.
        self.current = self.durable.clone();
        let reachable = self.walk(Path::new("/")).expect("the root exists");
        self.current.retain(|(parent, _), _| {
            reachable
                .iter()
                .any(|(_, node)| *node == Node::Directory(*parent))
        });
    }

    fn edit(&mut self, moment: u64, edits: Edits) {
        apply(&mut self.current, &edits);
        self.unsynced.push((moment, edits));
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(ErrorKind::InvalidInput)?;
        Ok((self.directory(parent)?, name.to_string_lossy().into_owned()))
    }
}

fn apply(entries: &mut BTreeMap<Entry, Node>, edits: &Edits) {
    for (entry, node) in edits {
        match node {
            Some(node) => entries.insert(entry.clone(), *node),
            None => entries.remove(entry),
        };
    }
}
