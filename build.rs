//! Embeds every file in `models/`, so that the Rust code knows no model by name.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=models");
    let mut entries = Vec::new();
    for entry in fs::read_dir("models")? {
        let path = entry?.path();
        if let Some(name) = path.file_stem().filter(|_| path.extension() == Some("model".as_ref()))
        {
            entries.push(format!("({name:?}, {:?}),", fs::read_to_string(&path)?));
        }
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("models.rs"), format!("&[{}]", entries.concat()))
}
