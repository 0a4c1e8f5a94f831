//! Calls to `at`, `average` and `derivative`. They depend on how regression terms are coded, so
//! lowering only records them, and the design resolves them.

use crate::expr::Expr;
use crate::syntax::{Name, Span};

#[derive(Clone)]
pub struct RowOperation {
    pub kind: RowOperationKind,
    pub argument: Expr,
    pub span: Span,
}

#[derive(Clone)]
pub enum RowOperationKind {
    /// The argument with some columns replaced.
    At(Vec<ColumnSetting>),
    /// The weighted mean of that over the fitted rows.
    Average(Vec<ColumnSetting>),
    /// The derivative with respect to a column.
    Derivative(Name),
}

/// `column = value`
#[derive(Clone)]
pub struct ColumnSetting {
    pub column: Name,
    pub value: SettingValue,
    pub span: Span,
}

#[derive(Clone)]
pub enum SettingValue {
    Text(String),
    Formula(Expr),
}

impl RowOperation {
    pub fn settings(&self) -> &[ColumnSetting] {
        match &self.kind {
            RowOperationKind::At(settings) | RowOperationKind::Average(settings) => settings,
            RowOperationKind::Derivative(_) => &[],
        }
    }
}
