//! Makes `src/wgsl.rs` from `shaders/`: the text of every file, and a module for each with its `Params` and numbers.

use std::path::Path;
use std::{env, fs};

fn main() {
    // The package in `wgpu30/` builds the same source, and always has its module of `interop`.
    let is_wgpu30 = env::var("CARGO_PKG_NAME").unwrap() == "anyops-wgpu30";
    let has_interop = is_wgpu30 || env::var_os("CARGO_FEATURE_WGPU31").is_some();
    for (name, is_set) in [("wgpu30", is_wgpu30), ("wgpu_interop", has_interop)] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
    let root = if is_wgpu30 { "../" } else { "./" };
    println!("cargo::rerun-if-changed={root}shaders");
    env::set_current_dir(root).unwrap();

    let (mut files, mut shared) = (String::new(), String::new());
    let modules = modules_in("shaders", &mut files, &mut shared);
    let code = format!("pub static FILES: &[(&str, &str)] = &[\n{files}];\n{shared}{modules}");
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("wgsl.rs"), code).unwrap();
}

fn modules_in(folder: &str, files: &mut String, shared: &mut String) -> String {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    let mut code = String::new();
    for name in names {
        let path = format!("{folder}/{name}");
        if Path::new(&path).is_dir() {
            code += &format!("pub mod r#{name} {{\n{}}}\n", modules_in(&path, files, shared));
        } else if let Some(stem) = name.strip_suffix(".wgsl") {
            let text = fs::read_to_string(&path).unwrap();
            *files += &format!("({:?}, {text:?}),\n", &path["shaders/".len()..path.len() - ".wgsl".len()]);
            code += &format!("pub mod r#{stem} {{\n{}}}\n", items_of(&text, shared));
        }
    }
    code
}

/// The twin of a struct such as `HashParams`, which other files have as a field, goes to `shared`.
fn items_of(text: &str, shared: &mut String) -> String {
    let mut lines = text.lines().map(|line| line.split("//").next().unwrap().trim_end());
    let mut code = String::new();
    while let Some(line) = lines.next() {
        let constant = line.strip_prefix("const ").and_then(|rest| rest.strip_suffix("u;")?.split_once(" = "));
        if let Some((name, value)) = constant.filter(|(_, value)| value.parse::<u32>().is_ok()) {
            code += &format!("pub const {name}: usize = {value};\n");
        } else if let Some(owner) = line.strip_prefix("struct ").and_then(|rest| rest.strip_suffix("Params {")) {
            let fields = lines.by_ref().take_while(|&line| line != "}").filter_map(|line| line.split_once(": "));
            let fields = fields.map(|(name, ty)| format!("{}: {},", name.trim(), rust_type(ty.trim_end_matches(','))));
            let place = if owner.is_empty() { &mut code } else { &mut *shared };
            *place += &format!("params! {{ {owner}Params: {} }}\n", fields.collect::<String>());
        }
    }
    code
}

fn rust_type(ty: &str) -> String {
    match ty.strip_suffix('>').and_then(|ty| ty.strip_prefix("vec")?.split_once('<')) {
        Some((length, element)) => format!("[{}; {length}]", rust_type(element)),
        None if ty.ends_with("Params") => format!("crate::wgsl::{ty}"),
        None => ty.replace("FloatBits", "f32"),
    }
}
