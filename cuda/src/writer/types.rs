//! Types with WGSL's layout, and their values.

use naga::proc::IndexableLength;
use naga::valid::{GlobalUse, TypeFlags};
use naga::{
    AddressSpace, ArraySize, Expression, GlobalVariable, Handle, Literal, Scalar, StorageAccess, StructMember, Type,
    TypeInner, VectorSize,
};

use super::{Writer, joined, named, unsupported};
use crate::error::{Error, Result};

pub(super) fn scalar_name(scalar: Scalar) -> Result<&'static str> {
    Ok(match scalar {
        Scalar::BOOL => "bool",
        Scalar::U32 => "u32",
        Scalar::I32 => "i32",
        Scalar::F32 => "f32",
        Scalar::F16 => "f16",
        _ => return Err(unsupported(scalar)),
    })
}

fn vector_name(size: VectorSize, scalar: Scalar) -> Result<String> {
    Ok(format!("vec<{}, {}>", scalar_name(scalar)?, size as u8))
}

pub(super) fn is_read_only(space: AddressSpace) -> bool {
    !space.access().contains(StorageAccess::STORE)
}

pub(super) fn literal(literal: Literal) -> Result<String> {
    Ok(match literal {
        Literal::Bool(value) => value.to_string(),
        Literal::U32(value) => format!("{value}u"),
        Literal::I32(value) => format!("i32({value})"),
        Literal::F32(value) => format!("({value:e}f)"),
        Literal::F16(value) => format!("f16{{{}}}", value.to_bits()),
        _ => return Err(unsupported(literal)),
    })
}

impl Writer<'_> {
    pub(super) fn type_name(&self, handle: Handle<Type>) -> Result<String> {
        match &self.module.types[handle] {
            Type { name, inner: TypeInner::Struct { .. } } => Ok(named("s", handle, name)),
            Type { inner, .. } => self.unnamed_type(inner),
        }
    }

    pub(super) fn unnamed_type(&self, inner: &TypeInner) -> Result<String> {
        Ok(match *inner {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => scalar_name(scalar)?.into(),
            TypeInner::Vector { size, scalar } => vector_name(size, scalar)?,
            TypeInner::Matrix { columns, rows, scalar } => {
                format!("array<{}, {}>", vector_name(rows, scalar)?, columns as u8)
            }
            TypeInner::Array { base, size, .. } => match self.length(size)? {
                Some(length) => format!("array<{}, {length}>", self.type_name(base)?),
                None => format!("open_array<{}>", self.type_name(base)?),
            },
            TypeInner::Pointer { base, space } => self.reference(base, space)?,
            TypeInner::CooperativeMatrix { .. } => super::cooperative::type_name(inner)?.into(),
            _ => return Err(unsupported(inner)),
        })
    }

    pub(super) fn reference(&self, to: Handle<Type>, space: AddressSpace) -> Result<String> {
        Ok(format!("{}{}&", if is_read_only(space) { "const " } else { "" }, self.type_name(to)?))
    }

    /// `None` if the binding decides it.
    pub(super) fn length(&self, size: ArraySize) -> Result<Option<u32>> {
        match size.resolve(self.module.to_ctx()).map_err(Error::other)? {
            IndexableLength::Known(length) => Ok(Some(length)),
            IndexableLength::Dynamic => Ok(None),
        }
    }

    /// The offset and stride of the array that ends a buffer, if the kernel needs its length.
    pub(super) fn passed_length(&self, global: Handle<GlobalVariable>) -> Option<(u32, u32)> {
        let mut ty = self.module.global_variables[global].ty;
        let mut offset = 0;
        if let TypeInner::Struct { members, .. } = &self.module.types[ty].inner {
            (ty, offset) = members.last().map(|last| (last.ty, last.offset))?;
        }
        let is_needed = self.options.bounds_checks || self.info.get_entry_point(0)[global].contains(GlobalUse::QUERY);
        match self.module.types[ty].inner {
            TypeInner::Array { size: ArraySize::Dynamic, stride, .. } if is_needed => Some((offset, stride)),
            _ => None,
        }
    }

    pub(super) fn write_structs(&mut self) -> Result<()> {
        for (handle, ty) in self.module.types.iter() {
            let TypeInner::Struct { members, span } = &ty.inner else { continue };
            let (name, gaps) = (self.type_name(handle)?, self.gaps(handle, members, *span));
            self.out += &format!("struct {name} {{\n");
            for (index, (member, gap)) in members.iter().zip(gaps).enumerate() {
                let alignment = self.layouts[member.ty].alignment;
                self.out += &format!("alignas({alignment}) {} m{index};\n", self.type_name(member.ty)?);
                if gap > 0 {
                    self.out += &format!("char gap{index}[{gap}];\n");
                }
            }
            self.out += "};\n";
            if self.info[handle].contains(TypeFlags::HOST_SHAREABLE) {
                self.out += &format!("static_assert(sizeof({name}) == {span}, \"WGSL's size\");\n");
            }
        }
        Ok(())
    }

    /// The bytes after each member, where alignment alone would not put what follows in its place.
    fn gaps(&self, ty: Handle<Type>, members: &[StructMember], span: u32) -> Vec<u32> {
        let is_shared = self.info[ty].contains(TypeFlags::HOST_SHAREABLE);
        let following = members.iter().skip(1).map(|next| (next.offset, next.ty)).chain([(span, ty)]);
        let gap = |(member, (start, next)): (&StructMember, (u32, Handle<Type>))| {
            let end = member.offset + self.layouts[member.ty].size;
            if is_shared && self.layouts[next].alignment.round_up(end) != start { start - end } else { 0 }
        };
        members.iter().zip(following).map(gap).collect()
    }

    /// A struct, array, matrix or vector from its members, elements, columns or scalars.
    pub(super) fn composed(&self, ty: Handle<Type>, parts: Vec<String>) -> Result<String> {
        let name = self.type_name(ty)?;
        Ok(match &self.module.types[ty].inner {
            TypeInner::Struct { members, span } => {
                let gaps = self.gaps(ty, members, *span);
                let parts = parts.into_iter().zip(gaps).map(|(part, gap)| Ok(part + if gap > 0 { ", {}" } else { "" }));
                format!("{name}{{{}}}", joined(parts, ", ")?)
            }
            TypeInner::Vector { .. } => format!("{name}{{{{{}}}}}", parts.join(", ")),
            _ => format!("{name}{{{{{{{}}}}}}}", parts.join("}, {")),
        })
    }

    /// The value of a constant, or the first value of a private variable.
    pub(super) fn constant(&self, handle: Handle<Expression>) -> Result<String> {
        let (types, expressions) = (&self.module.types, &self.module.global_expressions);
        match expressions[handle] {
            Expression::Literal(value) => literal(value),
            Expression::Constant(constant) => self.constant(self.module.constants[constant].init),
            Expression::ZeroValue(ty) => Ok(format!("{}{{}}", self.type_name(ty)?)),
            Expression::Splat { size, value } => {
                let name = self.unnamed_type(self.info[handle].inner_with(types))?;
                Ok(format!("{name}{{{{{}}}}}", vec![self.constant(value)?; size as usize].join(", ")))
            }
            Expression::Compose { ty, ref components } => {
                let mut parts = vec![];
                for &part in components {
                    parts.extend(self.parts_for(ty, self.constant(part)?, self.info[part].inner_with(types)));
                }
                self.composed(ty, parts)
            }
            ref other => Err(unsupported(other)),
        }
    }

    /// What one argument of a constructor gives: a vector may be made of shorter ones.
    pub(super) fn parts_for(&self, whole: Handle<Type>, part: String, ty: &TypeInner) -> Vec<String> {
        match (&self.module.types[whole].inner, ty) {
            (TypeInner::Vector { .. }, &TypeInner::Vector { size, .. }) => {
                (0..size as u8).map(|index| format!("{part}.c[{index}]")).collect()
            }
            _ => vec![part],
        }
    }
}
