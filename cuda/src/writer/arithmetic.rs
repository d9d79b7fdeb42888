//! Operators and built-in functions, written out a scalar at a time. An f16 is computed as an f32, and rounded.

use naga::{BinaryOperator, MathFunction, Scalar, ScalarKind, TypeInner, UnaryOperator};

use super::expressions::Value;
use super::types::scalar_name;
use super::{Body, joined, unsupported};
use crate::error::Result;

/// A scalar of a matrix. A vector has only rows.
#[derive(Clone, Copy, Default)]
pub(super) struct At {
    pub column: usize,
    pub row: usize,
}

impl At {
    fn row(row: usize) -> Self {
        Self { column: 0, row }
    }
}

impl Body<'_> {
    /// The positions in a vector, or the one of a scalar.
    pub(super) fn positions(&self, value: Value) -> impl Iterator<Item = At> + use<> {
        let rows = if let TypeInner::Vector { size, .. } = *self.type_of(value) { size as usize } else { 1 };
        (0..rows).map(At::row)
    }

    /// One scalar of a value. A value that is a scalar is the same everywhere.
    pub(super) fn scalar(&self, value: Value, At { column, row }: At) -> Result<String> {
        let text = self.value(value)?;
        Ok(match self.type_of(value) {
            TypeInner::Vector { .. } => format!("{text}.c[{row}]"),
            TypeInner::Matrix { .. } => format!("{text}.c[{column}].v.c[{row}]"),
            _ => text,
        })
    }

    /// Puts a result together from its scalars.
    pub(super) fn each_scalar(&self, result: Value, scalar: impl Fn(At) -> Result<String>) -> Result<String> {
        let column = |column, rows| joined((0..rows).map(|row| scalar(At { column, row })), ", ");
        let scalars = match *self.type_of(result) {
            TypeInner::Vector { size, .. } => column(0, size as usize)?,
            TypeInner::Matrix { columns, rows, .. } => {
                let columns = (0..columns as usize).map(|index| column(index, rows as usize));
                "{{{".to_owned() + &joined(columns, "}}}, {{{")? + "}}}"
            }
            _ => return scalar(At::default()),
        };
        Ok(format!("{}{{{{{scalars}}}}}", self.type_name(result)?))
    }

    fn scalar_type(&self, value: Value) -> Result<Scalar> {
        match self.type_of(value) {
            &TypeInner::Scalar(scalar) | &TypeInner::Vector { scalar, .. } | &TypeInner::Matrix { scalar, .. } => {
                Ok(scalar)
            }
            other => Err(unsupported(other)),
        }
    }

    /// One scalar of an operand, in a type that C++ computes with.
    fn number(&self, value: Value, at: At) -> Result<String> {
        let text = self.scalar(value, at)?;
        Ok(if self.scalar_type(value)? == Scalar::F16 { format!("widen({text})") } else { text })
    }

    /// Puts a result together from numbers of any type.
    fn each_number(&self, result: Value, number: impl Fn(At) -> Result<String>) -> Result<String> {
        let scalar = self.scalar_type(result)?;
        let convert = if scalar == Scalar::F16 { "narrow" } else { scalar_name(scalar)? };
        self.each_scalar(result, |at| Ok(format!("{convert}({})", number(at)?)))
    }

    pub(super) fn conversion(&self, result: Value, from: Value, to: Scalar) -> Result<String> {
        let convert = match (self.scalar_type(from)?.kind, to.kind) {
            (ScalarKind::Float, ScalarKind::Sint) => "to_i32",
            (ScalarKind::Float, ScalarKind::Uint) => "to_u32",
            _ => "",
        };
        self.each_number(result, |at| Ok(format!("{convert}({})", self.number(from, at)?)))
    }

    pub(super) fn unary(&self, result: Value, op: UnaryOperator, operand: Value) -> Result<String> {
        let op = match op {
            UnaryOperator::Negate if self.scalar_type(operand)?.kind == ScalarKind::Sint => "-u32",
            UnaryOperator::Negate => "-",
            UnaryOperator::LogicalNot => "!",
            UnaryOperator::BitwiseNot => "~",
        };
        self.each_number(result, |at| Ok(format!("{op}({})", self.number(operand, at)?)))
    }

    pub(super) fn binary(&self, result: Value, op: BinaryOperator, left: Value, right: Value) -> Result<String> {
        use TypeInner::{Matrix, Vector};
        let kind = self.scalar_type(left)?.kind;
        let sum = |terms, places: &dyn Fn(usize) -> (At, At)| self.sum_of_products(left, right, terms, places);
        self.each_number(result, |At { column, row }| match (op, self.type_of(left), self.type_of(right)) {
            (BinaryOperator::Multiply, &Matrix { columns, .. }, Matrix { .. } | Vector { .. }) => {
                sum(columns as usize, &|term| (At { column: term, row }, At { column, row: term }))
            }
            (BinaryOperator::Multiply, &Vector { size, .. }, Matrix { .. }) => {
                sum(size as usize, &|term| (At::row(term), At { column: row, row: term }))
            }
            _ => {
                let at = At { column, row };
                Ok(operation(op, kind, &self.number(left, at)?, &self.number(right, at)?))
            }
        })
    }

    fn sum_of_products(&self, a: Value, b: Value, terms: usize, places: &dyn Fn(usize) -> (At, At)) -> Result<String> {
        let wrapping = if self.scalar_type(a)?.kind == ScalarKind::Sint { "u32" } else { "" };
        let product = |(in_a, in_b)| Ok(format!("{wrapping}({}) * {}", self.number(a, in_a)?, self.number(b, in_b)?));
        joined((0..terms).map(places).map(product), " + ")
    }

    fn dot(&self, a: Value, b: Value) -> Result<String> {
        self.sum_of_products(a, b, self.positions(a).count(), &|term| (At::row(term), At::row(term)))
    }

    /// The determinant of the given rows in a matrix's last columns.
    fn minor(&self, matrix: Value, column: usize, rows: &[usize]) -> Result<String> {
        if rows.is_empty() {
            return Ok("1.f".into());
        }
        let term = |(index, &row)| {
            let others: Vec<_> = rows.iter().copied().filter(|&other| other != row).collect();
            let (sign, entry) = (if index % 2 == 0 { '+' } else { '-' }, self.number(matrix, At { column, row })?);
            Ok(format!("{sign} {entry} * ({})", self.minor(matrix, column + 1, &others)?))
        };
        joined(rows.iter().enumerate().map(term), " ")
    }

    pub(super) fn math(&self, result: Value, fun: MathFunction, arguments: &[Value]) -> Result<String> {
        use MathFunction as F;
        let (a, b) = (arguments[0], arguments[arguments.len().min(2) - 1]);
        match fun {
            F::Pack2x16float => return Ok(format!("pack_halves({})", self.value(a)?)),
            F::Unpack2x16float => return Ok(format!("unpack_halves({})", self.value(a)?)),
            _ => {}
        }
        self.each_number(result, |at| match (fun, self.type_of(a)) {
            (F::Dot, _) => self.dot(a, b),
            (F::Length, _) => Ok(format!("sqrtf({})", self.dot(a, a)?)),
            (F::Normalize, _) => Ok(format!("{} * rsqrtf({})", self.number(a, at)?, self.dot(a, a)?)),
            (F::Distance, _) => {
                let square = |at| Ok(format!("({0} - {1}) * ({0} - {1})", self.number(a, at)?, self.number(b, at)?));
                Ok(format!("sqrtf({})", joined(self.positions(a).map(square), " + ")?))
            }
            (F::Cross, _) => {
                let after = |steps| At::row((at.row + steps) % 3);
                let product = |in_a, in_b| self.sum_of_products(a, b, 1, &|_| (after(in_a), after(in_b)));
                Ok(format!("{} - {}", product(1, 2)?, product(2, 1)?))
            }
            (F::Transpose, _) => self.number(a, At { column: at.row, row: at.column }),
            (F::Determinant, &TypeInner::Matrix { rows, .. }) => self.minor(a, 0, &[0, 1, 2, 3][..rows as usize]),
            _ => {
                let numbers = joined(arguments.iter().map(|&argument| self.number(argument, at)), ", ")?;
                Ok(format!("{}({numbers})", scalar_function(fun)?))
            }
        })
    }
}

fn operation(op: BinaryOperator, kind: ScalarKind, a: &str, b: &str) -> String {
    use BinaryOperator as B;
    let symbol = match op {
        B::Divide => return format!("divide({a}, {b})"),
        B::Modulo => return format!("modulo({a}, {b})"),
        B::ShiftLeft => return format!("u32({a}) << ({b} & 31u)"),
        B::ShiftRight => return format!("{a} >> ({b} & 31u)"),
        B::Add => "+",
        B::Subtract => "-",
        B::Multiply => "*",
        B::Equal => "==",
        B::NotEqual => "!=",
        B::Less => "<",
        B::LessEqual => "<=",
        B::Greater => ">",
        B::GreaterEqual => ">=",
        // Both sides have been computed already.
        B::And | B::LogicalAnd => "&",
        B::InclusiveOr | B::LogicalOr => "|",
        B::ExclusiveOr => "^",
    };
    match (op, kind) {
        (B::Add | B::Subtract | B::Multiply, ScalarKind::Sint) => format!("u32({a}) {symbol} u32({b})"),
        _ => format!("{a} {symbol} {b}"),
    }
}

/// CUDA's own function, or one of `wgsl.cuh`.
fn scalar_function(fun: MathFunction) -> Result<&'static str> {
    use MathFunction as F;
    Ok(match fun {
        F::Abs => "abs",
        F::Min => "min",
        F::Max => "max",
        F::Clamp => "clamp",
        F::Saturate => "saturate",
        F::Cos => "cosf",
        F::Cosh => "coshf",
        F::Sin => "sinf",
        F::Sinh => "sinhf",
        F::Tan => "tanf",
        F::Tanh => "tanhf",
        F::Acos => "acosf",
        F::Asin => "asinf",
        F::Atan => "atanf",
        F::Atan2 => "atan2f",
        F::Asinh => "asinhf",
        F::Acosh => "acoshf",
        F::Atanh => "atanhf",
        F::Radians => "radians",
        F::Degrees => "degrees",
        F::Ceil => "ceilf",
        F::Floor => "floorf",
        F::Round => "rintf",
        F::Fract => "fract",
        F::Trunc => "truncf",
        F::Ldexp => "ldexpf",
        F::Exp => "expf",
        F::Exp2 => "exp2f",
        F::Log => "logf",
        F::Log2 => "log2f",
        F::Pow => "powf",
        F::Sign => "sign",
        F::Fma => "fmaf",
        F::Mix => "mix",
        F::Step => "step",
        F::SmoothStep => "smoothstep",
        F::Sqrt => "sqrtf",
        F::InverseSqrt => "rsqrtf",
        F::QuantizeToF16 => "quantize",
        F::CountTrailingZeros => "trailing_zeros",
        F::CountLeadingZeros => "__clz",
        F::CountOneBits => "__popc",
        F::ReverseBits => "__brev",
        F::ExtractBits => "extract_bits",
        F::InsertBits => "insert_bits",
        F::FirstTrailingBit => "first_trailing_bit",
        F::FirstLeadingBit => "first_leading_bit",
        _ => return Err(unsupported(fun)),
    })
}
