use super::*;
use crate::storage::disk::tests::directory_on_disk;

const NODE: NodeId = NodeId(7);

fn fault(path: &Path) -> DirectoryFault {
    DataDirectory::open(path, NODE).unwrap_err().fault
}

#[test]
fn a_directory_keeps_its_ids_and_a_new_one_gets_its_own() {
    let parent = directory_on_disk();
    let path = parent.path().join("deep/data");
    let directory = DataDirectory::open(&path, NODE).unwrap();
    let id = directory.directory_id();
    assert_eq!(directory.cluster_id(), None);
    directory.record_cluster_id("ours").unwrap();
    drop(directory);

    let directory = DataDirectory::open(&path, NODE).unwrap();
    assert_eq!(
        (directory.directory_id(), directory.cluster_id()),
        (id, Some("ours".into()))
    );
    directory.record_cluster_id("ours").unwrap();
    let refused = directory.record_cluster_id("theirs").unwrap_err();
    assert!(matches!(
        refused.fault,
        DirectoryFault::AnotherCluster { .. }
    ));

    fs::remove_dir_all(&path).unwrap();
    assert_ne!(DataDirectory::open(&path, NODE).unwrap().directory_id(), id);
}

#[test]
fn the_first_format_of_the_identity_file_stays_readable() {
    let text = "ringwake.format=1\nnode.id=7\ndirectory.id=00000000000000ff\ncluster.id=abc\n";
    let identity = Identity::parse(text).unwrap();
    assert_eq!((identity.node, identity.directory_id), (NODE, 255));
    assert_eq!(identity.to_string(), text);
}

#[test]
fn a_damaged_identity_is_refused_and_not_replaced() {
    let root = directory_on_disk();
    for text in [
        "",
        "ringwake.format=1\n",
        "ringwake.format=1\nnode.id=7\ndirectory.id=0\n",
    ] {
        fs::write(root.path().join(IDENTITY), text).unwrap();
        assert!(matches!(
            fault(root.path()),
            DirectoryFault::DamagedIdentity
        ));
    }
}

#[test]
fn a_fresh_file_system_or_an_interrupted_first_start_counts_as_empty() {
    let root = directory_on_disk();
    fs::create_dir(root.path().join("lost+found")).unwrap();
    for name in [LOCK, STAGED_IDENTITY, PROBE] {
        fs::write(root.path().join(name), "half").unwrap();
    }
    DataDirectory::open(root.path(), NODE).unwrap();
}

#[test]
fn a_file_is_not_a_data_directory() {
    let root = directory_on_disk();
    let file = root.path().join("file");
    fs::write(&file, "").unwrap();
    assert!(matches!(fault(&file), DirectoryFault::NotADirectory));
    assert!(matches!(
        fault(&file.join("below")),
        DirectoryFault::NotADirectory
    ));
}

#[test]
fn control_characters_in_names_stay_text() {
    let root = directory_on_disk();
    let path = root.path().join("a\x1b[2J");
    fs::create_dir_all(path.join("b\n")).unwrap();
    let message = DataDirectory::open(&path, NODE).unwrap_err().to_string();
    assert!(
        message.contains(r#"a\u{1b}[2J: it holds "b\n""#),
        "{message}"
    );
}
