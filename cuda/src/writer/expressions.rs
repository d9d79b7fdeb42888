//! Values and the places that hold them. A pointer is written as the place to which it points.

use naga::proc::TypeResolution;
use naga::{AddressSpace, Expression, Handle, RelationalFunction, StorageAccess, TypeInner};

use super::types::literal;
use super::{Body, joined, named, unsupported};
use crate::error::Result;

pub(super) type Value = Handle<Expression>;

impl<'a> Body<'a> {
    pub(super) fn type_of(&self, value: Value) -> &'a TypeInner {
        self.info[value].ty.inner_with(&self.writer.module.types)
    }

    pub(super) fn type_name(&self, value: Value) -> Result<String> {
        match &self.info[value].ty {
            TypeResolution::Handle(ty) => self.writer.type_name(*ty),
            TypeResolution::Value(inner) => self.writer.unnamed_type(inner),
        }
    }

    /// The type of a value, or of what a pointer points to.
    pub(super) fn held_type(&self, value: Value) -> TypeInner {
        match self.type_of(value).pointer_base_type() {
            Some(base) => base.inner_with(&self.writer.module.types).clone(),
            None => self.type_of(value).clone(),
        }
    }

    pub(super) fn has_variable(&self, value: Value) -> bool {
        !self.function.expressions[value].needs_pre_emit() && self.type_of(value).pointer_space().is_none()
    }

    /// A value that has been computed.
    pub(super) fn value(&self, value: Value) -> Result<String> {
        if self.has_variable(value) && !self.is_constructed(value) {
            return Ok(format!("e{}", value.index()));
        }
        self.computed(value)
    }

    /// Whether it is only literals put together, as a variable's first value is before any statement has run.
    pub(super) fn is_constructed(&self, value: Value) -> bool {
        match &self.function.expressions[value] {
            Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_) => true,
            Expression::Splat { value, .. } => self.is_constructed(*value),
            Expression::Compose { components, .. } => components.iter().all(|&part| self.is_constructed(part)),
            _ => false,
        }
    }

    /// How to compute a value from its operands.
    pub(super) fn computed(&self, handle: Value) -> Result<String> {
        let writer = self.writer;
        Ok(match self.function.expressions[handle] {
            Expression::Literal(value) => literal(value)?,
            Expression::Constant(constant) => writer.constant(writer.module.constants[constant].init)?,
            Expression::ZeroValue(ty) => format!("{}{{}}", writer.type_name(ty)?),
            Expression::FunctionArgument(index) => format!("a{index}"),
            Expression::GlobalVariable(global) => writer.global_name(global),
            Expression::LocalVariable(local) => named("l", local, &self.function.local_variables[local].name),
            Expression::Compose { ty, ref components } => {
                let mut parts = vec![];
                for &part in components {
                    parts.extend(writer.parts_for(ty, self.value(part)?, self.type_of(part)));
                }
                writer.composed(ty, parts)?
            }
            Expression::Splat { value, .. } => self.each_scalar(handle, |_| self.value(value))?,
            Expression::Swizzle { vector, pattern, .. } => {
                self.each_scalar(handle, |at| Ok(format!("{}.c[{}]", self.value(vector)?, pattern[at.row] as u8)))?
            }
            Expression::AccessIndex { base, index } => match self.held_type(base) {
                TypeInner::Struct { .. } => format!("{}.m{index}", self.value(base)?),
                _ => self.element(base, format!("{index}u"))?,
            },
            Expression::Access { base, index } => match self.vector_in_registers(handle)? {
                Some(vector_and_index) if self.has_variable(handle) => format!("component({vector_and_index})"),
                _ => self.element(base, format!("u32({})", self.value(index)?))?,
            },
            Expression::Load { pointer } => self.load(pointer)?,
            Expression::ArrayLength(array) => self.open_length(array)?,
            Expression::Select { condition, accept, reject } => self.each_scalar(handle, |at| {
                let [condition, accept, reject] = [condition, accept, reject].map(|value| self.scalar(value, at));
                Ok(format!("({} ? {} : {})", condition?, accept?, reject?))
            })?,
            Expression::Relational { fun: fun @ (RelationalFunction::All | RelationalFunction::Any), argument } => {
                let all = self.positions(argument).map(|at| self.scalar(argument, at));
                joined(all, if fun == RelationalFunction::All { " & " } else { " | " })?
            }
            Expression::Bitcast { expr, ty } => format!("bitcast<{}>({})", writer.type_name(ty)?, self.value(expr)?),
            Expression::As { expr, target } => self.conversion(handle, expr, target)?,
            Expression::Unary { op, expr } => self.unary(handle, op, expr)?,
            Expression::Binary { op, left, right } => self.binary(handle, op, left, right)?,
            Expression::Math { fun, arg, arg1, arg2, arg3 } => {
                let arguments: Vec<_> = [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect();
                self.math(handle, fun, &arguments)?
            }
            Expression::CooperativeLoad { ref data, .. } => self.cooperative_load(handle, data)?,
            Expression::CooperativeMultiplyAdd { a, b, c } => {
                format!("multiply_add({})", joined([a, b, c].map(|value| self.value(value)), ", ")?)
            }
            ref other => return Err(unsupported(other)),
        })
    }

    pub(super) fn load(&self, pointer: Value) -> Result<String> {
        let read_only = AddressSpace::Storage { access: StorageAccess::LOAD };
        let is_only_read = self.type_of(pointer).pointer_space() == Some(read_only);
        Ok(match (self.held_type(pointer), self.vector_in_registers(pointer)?) {
            (TypeInner::Atomic(_), _) => format!("atomic_load({})", self.value(pointer)?),
            (_, Some(vector_and_index)) => format!("component({vector_and_index})"),
            (TypeInner::Vector { .. }, _) if is_only_read => format!("load_whole({})", self.value(pointer)?),
            _ => self.value(pointer)?,
        })
    }

    /// If this indexes a vector of the invocation's own by a variable: the two, as arguments.
    pub(super) fn vector_in_registers(&self, access: Value) -> Result<Option<String>> {
        let Expression::Access { base, index } = self.function.expressions[access] else { return Ok(None) };
        match (self.held_type(base), self.type_of(base).pointer_space()) {
            (TypeInner::Vector { .. }, None | Some(AddressSpace::Function | AddressSpace::Private)) => {
                Ok(Some(format!("{}, {}", self.value(base)?, self.value(index)?)))
            }
            _ => Ok(None),
        }
    }

    fn element(&self, base: Value, mut index: String) -> Result<String> {
        let (length, field) = match self.held_type(base) {
            TypeInner::Vector { size, .. } => (Some(size as u32), ""),
            TypeInner::Matrix { columns, .. } => (Some(columns as u32), ".v"),
            TypeInner::Array { size, .. } => (self.writer.length(size)?, ".v"),
            other => return Err(unsupported(other)),
        };
        if self.writer.options.bounds_checks {
            let length = length.map_or_else(|| self.open_length(base), |length| Ok(format!("{length}u")))?;
            index = format!("min({index}, {length} - 1u)");
        }
        let base = self.value(base)?;
        Ok(if length.is_some() { format!("{base}.c[{index}]{field}") } else { format!("item({base}, {index})") })
    }

    /// The length of the array that ends a buffer.
    fn open_length(&self, array: Value) -> Result<String> {
        match self.function.expressions[array] {
            Expression::GlobalVariable(global) => Ok(format!("n{}", self.writer.global_name(global))),
            Expression::AccessIndex { base, .. } => self.open_length(base),
            _ => Err(unsupported("the length of an array behind a pointer argument")),
        }
    }
}
