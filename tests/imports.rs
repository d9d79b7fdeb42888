//! Imports run one way: no circle among the library's modules, and no layer that imports one above it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// From the bottom up. A module belongs to the longest entry that it starts with.
const LAYERS: &[&str] = &[
    "error",
    "element",
    "wgsl",
    "interrupt",
    "fallible",
    "runtime::gpu",
    "runtime::memory",
    "runtime::kernel",
    "runtime::shader",
    "runtime::pipelines",
    "runtime::device",
    "runtime",
    "tensor",
    "primitives",
    "op",
    "ops",
    "catalog",
    "case",
    "interop",
];

/// For each module but those of tests, the paths that it only hands on, and those that it uses.
type Modules = BTreeMap<String, [Vec<String>; 2]>;

fn read_modules(folder: &Path, parent: &str, modules: &mut Modules) {
    let front = std::fs::read_to_string(folder.join("mod.rs")).unwrap_or_default().replace("pub(crate) ", "");
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = match path.file_stem().unwrap().to_str().unwrap() {
            "mod" | "lib" => parent.to_owned(),
            stem if front.contains(&format!("#[cfg(test)]\nmod {stem};")) => continue,
            stem => join(parent, stem),
        };
        if path.is_dir() {
            read_modules(&path, &name, modules);
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap().replace("pub(in crate::", "pub(in_");
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code = lines.map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n");
        let is_export = |line: &str| line.trim().starts_with("pub") && line.split_whitespace().nth(1) == Some("use");
        let (exports, rest) = code.split_inclusive(';').partition::<String, _>(|item| item.lines().any(is_export));
        modules.insert(name, [paths(&exports), paths(&rest)]);
    }
}

fn join(parent: &str, name: &str) -> String {
    format!("{parent}::{name}").trim_matches(':').to_owned()
}

fn parent(module: &str) -> &str {
    module.rsplit_once("::").map_or("", |(parent, _)| parent)
}

fn is_within(module: &str, outer: &str) -> bool {
    format!("{module}::").starts_with(&format!("{outer}::"))
}

/// Each path in some code, with `a::{b, c}` as `a::b` and `a::c`.
fn paths(code: &str) -> Vec<String> {
    let (mut found, mut prefixes, mut path) = (vec![], vec![String::new()], String::new());
    for letter in code.chars() {
        if letter.is_alphanumeric() || "_:".contains(letter) {
            path.push(letter);
            continue;
        }
        let whole = format!("{}{path}", prefixes.last().unwrap());
        match letter {
            '{' if path.ends_with("::") => prefixes.push(whole),
            _ if whole.contains("::") && path.ends_with(|last| last != ':') => found.push(whole),
            _ => {}
        }
        prefixes.truncate((prefixes.len() - usize::from(letter == '}')).max(1));
        path.clear();
    }
    found
}

/// The module that defines what `path` names in `from`, if it is one of ours.
fn resolve(modules: &Modules, from: &str, path: &str) -> Option<String> {
    let mut module = from.to_owned();
    for (index, name) in path.split("::").enumerate() {
        module = match name {
            "crate" => String::new(),
            "self" => module,
            "super" => parent(&module).to_owned(),
            _ if !name.is_empty() && modules.contains_key(&join(&module, name)) => join(&module, name),
            _ if index == 0 => return None,
            _ => {
                let [exports, _] = modules.get(&module)?;
                let export = exports.iter().find(|export| export.ends_with(&format!("::{name}")));
                return export.map_or(Some(module.clone()), |export| resolve(modules, &module, export));
            }
        };
    }
    Some(module)
}

/// Each import, as the module that has it and the module that it names.
fn imports() -> BTreeSet<(String, String)> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut modules);
    let mut imports = BTreeSet::new();
    for (from, [_, uses]) in modules.iter().filter(|(name, _)| !name.is_empty()) {
        // An op's `mod.rs` is its front, and also holds the options that the files behind it read.
        let is_front = modules.contains_key(&join(from, "cpu")) || from.ends_with("::cpu") || from.ends_with("::gpu");
        let is_behind = |to: &str| is_front && from.starts_with("ops::") && is_within(to, from);
        let targets = uses.iter().filter_map(|path| resolve(&modules, from, path));
        imports
            .extend(targets.filter(|to| !to.is_empty() && to != from && !is_behind(to)).map(|to| (from.clone(), to)));
    }
    assert!(imports.contains(&("tensor".into(), "runtime::device".into())), "re-exports are followed");
    imports
}

#[test]
fn no_layer_imports_one_above_it() {
    let layer = |module: &str| {
        let matching = (0..LAYERS.len()).filter(|&layer| is_within(module, LAYERS[layer]));
        matching.max_by_key(|&layer| LAYERS[layer].len()).unwrap_or_else(|| panic!("LAYERS lacks `{module}`"))
    };
    let upward: Vec<_> = imports().into_iter().filter(|(from, to)| layer(from) < layer(to)).collect();
    assert_eq!(upward, []);
}

#[test]
fn no_imports_form_a_circle() {
    // Seen from outside, a folder is one module.
    let beside = |module: &str, other: &str| {
        let ancestors = std::iter::successors(Some(module), |module| module.contains("::").then(|| parent(module)));
        ancestors.take_while(|ancestor| !is_within(other, ancestor)).last().unwrap_or(module).to_owned()
    };
    let imports: BTreeSet<_> = imports().iter().map(|(from, to)| (beside(from, to), beside(to, from))).collect();
    let leads_back = |(from, to): &&(String, String)| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![to]);
        while let Some(module) = next.pop() {
            next.extend(imports.iter().filter(|(at, to)| at == module && seen.insert(to)).map(|(_, to)| to));
        }
        seen.contains(from)
    };
    let circular: Vec<_> = imports.iter().filter(leads_back).map(|(from, to)| format!("{from} -> {to}")).collect();
    assert!(circular.is_empty(), "these imports form circles: {circular:#?}");
}
