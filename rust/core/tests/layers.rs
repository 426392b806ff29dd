//! The folders of `src` are layers, and each imports only from those with a lower number.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [(&str, u8); 11] = [
    ("runtime", 0),
    ("math", 1),
    ("draws", 2),
    ("text", 2),
    ("importance", 3),
    ("integrate", 4),
    ("estimate", 5),
    ("models", 5),
    ("ladder", 6),
    ("network", 6),
    ("study", 6),
];

/// The names that may be taken from the crate's root, and the folders that define them. Any other
/// re-export would hide its layer.
const ROOT_NAMES: [(&str, &str); 5] = [
    ("Error", "runtime"),
    ("Result", "runtime"),
    ("Runner", "runtime"),
    ("invalid", "runtime"),
    ("Matrix", "draws"),
];

fn layer_of(folder: &str) -> Option<u8> {
    LAYERS.iter().find(|(name, _)| *name == folder).map(|&(_, layer)| layer)
}

/// Words and single punctuation marks, without comments.
fn tokens(source: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for line in source.lines() {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
            let word_len = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            let (token, later) = rest.split_at(word_len.max(first.len_utf8()));
            tokens.push(token);
            rest = later.trim_start();
        }
    }
    tokens
}

/// The first segment of a path, or of each path in a group such as `{a::{b, c}, d}`.
fn first_segments<'a>(path: &[&'a str]) -> Vec<&'a str> {
    if path[0] != "{" {
        return vec![path[0]];
    }
    let (mut segments, mut depth) = (Vec::new(), 0);
    for pair in path.windows(2) {
        match pair[0] {
            "{" => depth += 1,
            "}" if depth == 1 => break,
            "}" => depth -= 1,
            _ => {}
        }
        if depth == 1 && matches!(pair[0], "{" | ",") && pair[1] != "}" {
            segments.push(pair[1]);
        }
    }
    segments
}

/// The names that a module `depth` levels down takes from the root, by `crate` or by `super`.
fn names_from_root(source: &str, depth: usize) -> Vec<&str> {
    let tokens = tokens(source);
    let climb = ["super", ":", ":"].repeat(depth);
    let mut names = Vec::new();
    // The braces that are open, and whether each is that of an inline module.
    let mut open: Vec<bool> = Vec::new();
    for at in 0..tokens.len() {
        match tokens[at] {
            "{" => open.push(at >= 2 && tokens[at - 2] == "mod"),
            "}" => drop(open.pop()),
            _ => {}
        }
        let inline_depth = open.iter().filter(|&&is_module| is_module).count();
        let out_of_inline = ["super", ":", ":"].repeat(inline_depth);
        let rest = &tokens[at..];
        let by_super =
            rest.strip_prefix(&out_of_inline[..]).and_then(|rest| rest.strip_prefix(&climb[..]));
        if let Some(path) = rest.strip_prefix(&["crate", ":", ":"]).or(by_super) {
            names.extend(first_segments(path));
        }
    }
    names
}

/// What `file`, a path within `src`, imports and may not.
fn forbidden<'a>(file: &Path, source: &'a str) -> Vec<&'a str> {
    let own = file.iter().next().and_then(|folder| folder.to_str()).unwrap();
    let own_layer = layer_of(own).unwrap_or_else(|| panic!("{own} is not in LAYERS"));
    let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
    let is_allowed = |name: &str| {
        let root_name = ROOT_NAMES.iter().find(|(root_name, _)| *root_name == name);
        let folder = root_name.map_or(name, |(_, folder)| folder);
        folder == own || layer_of(folder).is_some_and(|layer| layer < own_layer)
    };
    names_from_root(source, depth).into_iter().filter(|name| !is_allowed(name)).collect()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

#[test]
fn imports_point_only_to_lower_layers() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (folder, _) in LAYERS {
        assert!(src.join(folder).is_dir(), "{folder} is in LAYERS and not in src");
    }
    let mut faults = Vec::new();
    for path in rust_files(&src).iter().filter(|&path| *path != src.join("lib.rs")) {
        let file = path.strip_prefix(&src).unwrap();
        for name in forbidden(file, &fs::read_to_string(path).unwrap()) {
            faults.push(format!("{} uses crate::{name}", file.display()));
        }
    }
    assert!(faults.is_empty(), "not in a lower layer:\n{}", faults.join("\n"));
}

#[test]
fn each_way_of_importing_upwards_is_found() {
    let in_math = |source| forbidden(Path::new("math/total.rs"), source);
    assert_eq!(in_math("use crate::draws::columns::Tile;"), ["draws"]);
    assert_eq!(in_math("fn f() { crate::study::run() }"), ["study"]);
    assert_eq!(
        in_math("use crate::{\n runtime::{a, b},\n text::c,\n Matrix,\n};"),
        ["text", "Matrix"]
    );
    assert_eq!(in_math("use super::super::models::gaussian;"), ["models"]);
    assert_eq!(in_math("mod tests { use super::super::super::network; }"), ["network"]);
    assert_eq!(in_math("use crate::psis; use crate::*;"), ["psis", "*"]);
    assert_eq!(forbidden(Path::new("study/mod.rs"), "use super::network;"), ["network"]);
}

#[test]
fn lower_layers_comments_and_a_layers_own_files_are_allowed() {
    let source = "use crate::{Result, math::simd}; // crate::study
                  use super::special;
                  pub(crate) fn f() {}
                  mod tests { use super::super::linalg; }";
    assert!(forbidden(Path::new("math/total.rs"), source).is_empty());
}
