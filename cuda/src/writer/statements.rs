//! Control flow, stores, calls and atomics.

use naga::{AtomicFunction, Barrier, Block, Statement, SwitchValue, TypeInner};

use super::expressions::Value;
use super::{Body, joined, named, unsupported};
use crate::error::Result;

impl Body<'_> {
    pub(super) fn block(&mut self, block: &Block) -> Result<()> {
        block.iter().try_for_each(|statement| self.statement(statement))
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.statements.extend([line.as_ref(), "\n"]);
    }

    fn assign(&mut self, result: Value, text: String) -> Result<()> {
        self.declarations += &format!("{} e{};\n", self.type_name(result)?, result.index());
        self.line(format!("e{} = {text};", result.index()));
        Ok(())
    }

    fn call(&mut self, result: Option<Value>, text: String) -> Result<()> {
        match result {
            Some(result) => self.assign(result, text)?,
            None => self.line(text + ";"),
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        match *statement {
            Statement::Emit(ref values) => {
                for value in values.clone() {
                    if self.has_variable(value) && !self.is_constructed(value) {
                        self.assign(value, self.computed(value)?)?;
                    }
                }
            }
            Statement::Block(ref block) => self.block(block)?,
            Statement::If { condition, ref accept, ref reject } => {
                self.line(format!("if ({}) {{", self.value(condition)?));
                self.block(accept)?;
                if !reject.is_empty() {
                    self.line("} else {");
                    self.block(reject)?;
                }
                self.line("}");
            }
            Statement::Switch { selector, ref cases } => {
                self.line(format!("switch (u32({})) {{", self.value(selector)?));
                for case in cases {
                    self.line(match case.value {
                        SwitchValue::I32(value) => format!("case {}u:", value as u32),
                        SwitchValue::U32(value) => format!("case {value}u:"),
                        SwitchValue::Default => "default:".into(),
                    });
                    self.block(&case.body)?;
                    self.line(if case.fall_through { ";" } else { "break;" });
                }
                self.line("}");
            }
            Statement::Loop { ref body, ref continuing, break_if } => {
                let number = self.loops;
                self.loops += 1;
                self.open_loops.push(number);
                self.line("for (;;) {");
                self.block(body)?;
                self.open_loops.pop();
                self.line(format!("continuing{number}:;"));
                self.block(continuing)?;
                if let Some(condition) = break_if {
                    self.line(format!("if ({}) break;", self.value(condition)?));
                }
                self.line("}");
            }
            Statement::Break => self.line("break;"),
            Statement::Continue => {
                let number = self.open_loops.last().expect("a valid module continues only in loops");
                self.line(format!("goto continuing{number};"));
            }
            Statement::Return { value } => {
                self.line(format!("return {};", value.map_or(Ok(String::new()), |value| self.value(value))?));
            }
            // It orders a block's use of device memory too.
            Statement::ControlBarrier(barrier) if !barrier.contains(Barrier::SUB_GROUP) => {
                self.line("__syncthreads();")
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                self.line("__syncthreads();");
                self.assign(result, self.load(pointer)?)?;
                self.line("__syncthreads();");
            }
            Statement::Store { pointer, value } => {
                let (place, value) = (self.value(pointer)?, self.value(value)?);
                self.line(match (self.held_type(pointer), self.vector_in_registers(pointer)?) {
                    (TypeInner::Atomic(_), _) => format!("atomic_store({place}, {value});"),
                    (_, Some(vector_and_index)) => format!("set_component({vector_and_index}, {value});"),
                    _ => format!("{place} = {value};"),
                });
            }
            Statement::Atomic { pointer, fun, value, result } => self.atomic(pointer, fun, value, result)?,
            Statement::Call { function, ref arguments, result } => {
                self.callees.push(function);
                let globals = self.writer.global_parameters(&self.writer.info[function])?;
                let own = arguments.iter().map(|&argument| self.value(argument));
                let all = joined(own.chain(globals.into_iter().map(|(_, name)| Ok(name))), ", ")?;
                let name = named("f", function, &self.writer.module.functions[function].name);
                self.call(result, format!("{name}({all})"))?;
            }
            Statement::CooperativeStore { target, ref data } => self.line(self.cooperative_store(target, data)?),
            ref other => return Err(unsupported(other)),
        }
        Ok(())
    }

    fn atomic(&mut self, pointer: Value, fun: AtomicFunction, value: Value, result: Option<Value>) -> Result<()> {
        let (place, value) = (self.value(pointer)?, self.value(value)?);
        let name = match (fun, result) {
            (AtomicFunction::Exchange { compare: Some(expected) }, Some(result)) => {
                let (expected, found) = (self.value(expected)?, self.value(result)?);
                let swap = format!("atomicCAS(&{place}, {expected}, {value})");
                self.assign(result, format!("{}{{{swap}}}", self.type_name(result)?))?;
                self.line(format!("{found}.m1 = {found}.m0 == {expected};"));
                return Ok(());
            }
            (AtomicFunction::Exchange { .. }, _) => "atomicExch",
            (AtomicFunction::Add, _) => "atomicAdd",
            (AtomicFunction::Subtract, _) => "atomicSub",
            (AtomicFunction::And, _) => "atomicAnd",
            (AtomicFunction::ExclusiveOr, _) => "atomicXor",
            (AtomicFunction::InclusiveOr, _) => "atomicOr",
            (AtomicFunction::Min, _) => "atomicMin",
            (AtomicFunction::Max, _) => "atomicMax",
        };
        self.call(result, format!("{name}(&{place}, {value})"))
    }
}
