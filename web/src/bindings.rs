//! `bindings MODULE.wasm FOLDER` does what `wasm-bindgen --target web` does.
//!
//! That program's version must be exactly the library's. Here `Cargo.lock` sees to it, and far less is compiled.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, folder] = &arguments[..] else { return Err("usage: bindings MODULE.wasm FOLDER".into()) };
    Ok(wasm_bindgen_cli_support::Bindgen::new()
        .input_path(module)
        .web(true)?
        .omit_default_module_path(false)
        .generate(folder)?)
}
