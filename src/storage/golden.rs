//! Files that a release has written and every later one must read.

use std::path::Path;

/// The contents of tests/golden/`name`.bin. A golden file is written once, from `encoded` and with
/// `CREATE_GOLDEN=1`, and never again.
pub fn golden(name: &str, encoded: &[u8]) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}.bin"));
    if std::env::var_os("CREATE_GOLDEN").is_some() && !path.exists() {
        std::fs::write(&path, encoded).unwrap();
    }
    std::fs::read(path).unwrap()
}
