//! The Markdown pages read properly on GitHub. Their Rust examples run as doctests.

use std::path::{Path, PathBuf};

const FENCE: &str = "```";

struct Page {
    path: PathBuf,
    /// The lines outside code blocks.
    prose: Vec<String>,
    /// The lines of its Rust examples.
    rust: Vec<String>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut page = Self { path, prose: Vec::new(), rust: Vec::new() };
        let mut language = None;
        for line in text.lines() {
            match (language, line.trim_start().strip_prefix(FENCE)) {
                (None, Some(opened)) => language = Some(opened),
                (Some(_), Some(_)) => language = None,
                (None, None) => page.prose.push(line.into()),
                (Some(name), None) if name.starts_with("rust") => page.rust.push(line.into()),
                (Some(_), None) => {}
            }
        }
        page
    }

    /// The targets of its links into the repository.
    fn links(&self) -> impl Iterator<Item = &str> {
        let starts = self.prose.iter().flat_map(|line| line.split("](").skip(1));
        starts.filter_map(|rest| rest.split(')').next()).filter(|target| !target.contains("://"))
    }

    fn has_anchor(&self, wanted: &str) -> bool {
        let mut headings = self.prose.iter().filter(|line| line.starts_with('#'));
        headings.any(|heading| anchor(heading) == wanted)
    }

    fn leads_somewhere(&self, link: &str) -> bool {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { self.path.clone() } else { self.path.parent().unwrap().join(file) };
        if anchor.is_empty() { path.exists() } else { path.is_file() && Self::read(path).has_anchor(anchor) }
    }
}

/// The name that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
}

fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let entries = |folder| root.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut paths = vec![root.join("README.md")];
    paths.extend(entries("docs").filter(|path| path.extension().is_some_and(|extension| extension == "md")));
    paths.extend(entries("crates").chain(entries("benches/peers")).map(|folder| folder.join("README.md")));
    paths.into_iter().filter(|path| path.is_file()).map(Page::read).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in page.links().filter(|link| !page.leads_somewhere(link)) {
            broken.push(format!("{}: {link}", page.path.display()));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn no_example_has_a_line_that_only_rustdoc_hides() {
    let mut hidden = Vec::new();
    for page in pages() {
        for line in page.rust.iter().filter(|line| line.trim_start().starts_with("# ")) {
            hidden.push(format!("{}: {line}", page.path.display()));
        }
    }
    assert!(hidden.is_empty(), "write these examples with a `fn main`: {hidden:#?}");
}
