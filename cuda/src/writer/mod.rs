//! Writes a compute shader as CUDA C++ that includes no header.
//!
//! Every value is computed into a variable of its own where naga's IR says, so C++'s order of evaluation never
//! matters. Names from WGSL appear only behind a prefix and a number.
//!
//! It keeps WGSL's layouts, wrapping, shifts, division by zero and conversions. What no kernel uses, such as subgroup
//! operations and most packing functions, is an error that names it.

mod arithmetic;
mod cooperative;
mod entry;
mod expressions;
mod statements;
mod types;

use std::collections::HashSet;

use naga::proc::Layouter;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{AddressSpace, Function, GlobalVariable, Handle, Module};

use crate::error::{Error, Result};

/// How to write a shader.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// What profilers call the kernel.
    pub label: &'a str,
    /// Clamps each index to its array.
    pub bounds_checks: bool,
    pub zero_workgroup_memory: bool,
}

/// A kernel's C++, and how to launch it.
#[derive(Clone, Debug)]
pub struct Translation {
    pub name: String,
    pub source: String,
    pub workgroup_size: [u32; 3],
    pub(crate) arguments: Vec<Argument>,
}

/// An argument of a kernel, from the buffer at a binding of group 0.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    /// The first bytes of a uniform buffer.
    Value {
        binding: u32,
        bytes: u32,
    },
    Address {
        binding: u32,
    },
    /// The number of elements in the array that ends the buffer.
    Length {
        binding: u32,
        offset: u32,
        stride: u32,
    },
}

impl Translation {
    /// The source of a kernel with one more argument: the address of three workgroup counts. CUDA has no indirect
    /// launch, so the blocks of any grid take those workgroups in turn.
    pub fn indirect_source(&self) -> String {
        format!("#define INDIRECT\n{}", self.source)
    }
}

/// Translates the only entry point of a validated module whose overrides have been applied.
pub fn translate(module: &Module, info: &ModuleInfo, options: Options<'_>) -> Result<Translation> {
    let mut layouts = Layouter::default();
    layouts.update(module.to_ctx()).map_err(Error::other)?;
    let mut writer = Writer { module, info, options, layouts, written: HashSet::new(), out: String::new() };
    let is_cooperative = writer.is_cooperative();
    writer.out += include_str!("platform.cuh");
    writer.out += include_str!("wgsl.cuh");
    if is_cooperative {
        writer.out += include_str!("cooperative.cuh");
    }
    writer.out += "namespace wgsl {\n";
    writer.write_structs()?;
    writer.write_entry(is_cooperative)
}

struct Writer<'a> {
    module: &'a Module,
    info: &'a ModuleInfo,
    options: Options<'a>,
    layouts: Layouter,
    written: HashSet<Handle<Function>>,
    out: String,
}

/// One function while it is written.
struct Body<'a> {
    writer: &'a Writer<'a>,
    function: &'a Function,
    info: &'a FunctionInfo,
    /// All temporaries are declared first, as a `goto` may not pass a declaration.
    declarations: String,
    statements: String,
    callees: Vec<Handle<Function>>,
    /// The numbers of the loops that are open, and of loops in all.
    open_loops: Vec<usize>,
    loops: usize,
}

/// A function's parameter: its declaration and its name.
type Parameter = (String, String);

impl<'a> Writer<'a> {
    /// Writes a function, after those that it calls.
    fn write_function(&mut self, name: &str, function: &'a Function, info: &'a FunctionInfo) -> Result<()> {
        let mut body = Body {
            writer: self,
            function,
            info,
            declarations: String::new(),
            statements: String::new(),
            callees: vec![],
            open_loops: vec![],
            loops: 0,
        };
        for (handle, local) in function.local_variables.iter() {
            let value = local.init.map_or(Ok("{}".into()), |init| body.computed(init))?;
            body.declarations +=
                &format!("{} {} = {value};\n", self.type_name(local.ty)?, named("l", handle, &local.name));
        }
        body.block(&function.body)?;
        let Body { declarations, statements, callees, .. } = body;

        for callee in callees {
            if self.written.insert(callee) {
                let function = &self.module.functions[callee];
                self.write_function(&named("f", callee, &function.name), function, &self.info[callee])?;
            }
        }
        let mut parameters = vec![];
        for (index, argument) in function.arguments.iter().enumerate() {
            parameters.push(format!("{} a{index}", self.type_name(argument.ty)?));
        }
        parameters.extend(self.global_parameters(info)?.into_iter().map(|(declaration, _)| declaration));
        let result = function.result.as_ref().map_or(Ok("void".into()), |result| self.type_name(result.ty))?;
        self.out += &format!("INLINE {result} {name}({}) {{\n{declarations}{statements}}}\n", parameters.join(", "));
        Ok(())
    }

    fn used_globals(
        &self,
        info: &'a FunctionInfo,
    ) -> impl Iterator<Item = (Handle<GlobalVariable>, &'a GlobalVariable)> + use<'a> {
        self.module.global_variables.iter().filter(|(handle, _)| !info[*handle].is_empty())
    }

    /// A function gets the globals that it uses by reference, but for workgroup memory, which all can see.
    fn global_parameters(&self, info: &'a FunctionInfo) -> Result<Vec<Parameter>> {
        let mut parameters = vec![];
        for (handle, global) in self.used_globals(info).filter(|(_, global)| global.space != AddressSpace::WorkGroup) {
            let name = self.global_name(handle);
            parameters.push((format!("{} {name}", self.reference(global.ty, global.space)?), name.clone()));
            if self.passed_length(handle).is_some() {
                parameters.push((format!("u32 n{name}"), format!("n{name}")));
            }
        }
        Ok(parameters)
    }

    fn global_name(&self, handle: Handle<GlobalVariable>) -> String {
        named("g", handle, &self.module.global_variables[handle].name)
    }
}

fn named<T>(prefix: &str, handle: Handle<T>, name: &Option<String>) -> String {
    format!("{prefix}{}_{}", handle.index(), identifier(name.as_deref().unwrap_or_default()))
}

fn identifier(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn unsupported(what: impl std::fmt::Debug) -> Error {
    Error::other(format_args!("the CUDA back end cannot translate {what:?}"))
}

/// Joins the texts, unless one of them failed.
fn joined(texts: impl IntoIterator<Item = Result<String>>, separator: &str) -> Result<String> {
    Ok(texts.into_iter().collect::<Result<Vec<_>>>()?.join(separator))
}
