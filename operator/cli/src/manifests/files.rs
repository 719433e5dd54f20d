//! From paths to bytes.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

/// Ten thousand objects take about 2 MiB.
const LARGEST_FILE_MIB: u64 = 32;

#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    /// Or why it cannot be read.
    pub content: Result<Vec<u8>, String>,
}

impl Source {
    fn read(name: String, reader: io::Result<impl Read>) -> Self {
        let mut bytes = Vec::new();
        let content = match reader.and_then(|reader| reader.take((LARGEST_FILE_MIB << 20) + 1).read_to_end(&mut bytes))
        {
            Err(error) => Err(unreadable(&error)),
            Ok(length) if length as u64 > LARGEST_FILE_MIB << 20 => {
                Err(format!("it is larger than {LARGEST_FILE_MIB} MiB: split it"))
            }
            Ok(_) => Ok(bytes),
        };
        Self { name, content }
    }
}

fn unreadable(error: &dyn std::fmt::Display) -> String {
    format!("cannot read it: {error}: give a file, a folder, or - for standard input")
}

/// Reads each file once. From a folder it takes the YAML and JSON files, at any depth, except what is hidden.
pub fn read_sources(paths: &[PathBuf]) -> Vec<Source> {
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        if path == Path::new("-") {
            sources.push(Source::read("-".to_owned(), Ok(io::stdin())));
            continue;
        }
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || is_wanted(entry)) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if seen.insert(entry.path().canonicalize().unwrap_or_else(|_| entry.path().to_owned())) => {
                    sources.push(Source::read(entry.path().display().to_string(), File::open(entry.path())));
                }
                Ok(_) => {}
                // Emacs locks a file with a hidden link to nowhere, and such an error comes before the filter.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
                Err(error) => {
                    let cause = error.io_error().map_or_else(|| unreadable(&error), |cause| unreadable(cause));
                    sources
                        .push(Source { name: error.path().unwrap_or(path).display().to_string(), content: Err(cause) });
                }
            }
        }
    }
    sources
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "node_modules")
}

fn is_wanted(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    let is_manifest = ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    !is_hidden(entry.path()) && (entry.file_type().is_dir() || is_manifest)
}
