//! Restrictions on the parameters (fixed values and hypotheses), and parsing of assignments.

use std::sync::Arc;

use super::function_builder::FunctionBuilder;
use super::level_set::precondition_equation;
use super::parameter_function::ParameterFunction;
use crate::design::dataset::Dataset;
use crate::design::parameter_layout::ParameterLayout;
use crate::error::Error;
use crate::error::OptionName;
use crate::error::UsageError;
use crate::expr::{Expr, Interval, Leaf, ParameterIndex};
use crate::model::{CheckedModel, MAX_PARAMETERS, get_declaration_text};
use crate::optimize::DecisionVariable;
use crate::syntax::{Span, parse_equations};

/// The distance from the nominal value, in unconstrained units, that represents an infinite null
/// value.
const INFINITE_NULL_DISTANCE: f64 = 27.0;

/// The elements of a simplex that are typed with 4 decimals sum to 1 within this.
const SIMPLEX_TOLERANCE: f64 = 1e-3;

/// A value for one parameter, in the original basis.
#[derive(Clone)]
pub struct Assignment {
    pub index: ParameterIndex,
    pub value: f64,
    pub span: Span,
}

/// Equations that the parameters must satisfy.
#[derive(Clone, Default)]
pub struct Restrictions {
    /// Those of the form `parameter = number`, in the original basis.
    pub fixed_values: Vec<(ParameterIndex, f64)>,
    /// The others, as formulas that must be zero.
    pub equations: Vec<ParameterFunction>,
    /// How many of them are independent.
    pub rank: usize,
    /// The redundant dummy coefficients among `fixed_values`.
    pub dropped: Vec<ParameterIndex>,
    /// The same restrictions in the optimiser's basis: fixed variables, and functions with their
    /// required values.
    pub(crate) fixed_variables: Vec<(usize, f64)>,
    pub(crate) equality_constraints: Vec<(ParameterFunction, f64)>,
}

/// Parses texts such as `a = 1, b = 2`. `option` names their source in messages.
pub fn parse_assignments(
    model: &CheckedModel,
    layout: &ParameterLayout,
    texts: &[impl AsRef<str>],
    option: &str,
) -> Result<Vec<Assignment>, Error> {
    let mut assignments: Vec<Assignment> = Vec::new();
    let (dependents, mut remainders) = (model.list_dependent_elements(), Vec::new());
    for text in texts {
        for equation in parse_equations(option, text.as_ref())? {
            let span = equation.span;
            let value = model.scope.without_declarations().lower(&equation.right)?.as_constant();
            let (Some(name), Some(value)) =
                (&equation.left.to_estimate_name(), value.filter(|value| !value.is_nan()))
            else {
                return Err(UsageError::NotAnAssignment { span }.into());
            };
            if let Some((_, others)) = dependents.iter().find(|it| it.0.text == name.text) {
                remainders.push((others, value, span));
                continue;
            }
            for index in layout.resolve_name(name)?.map(ParameterIndex) {
                if assignments
                    .iter()
                    .any(|earlier| earlier.index == index && earlier.value != value)
                {
                    return Err(UsageError::AssignedTwice {
                        name: layout.names[index].clone(),
                        span,
                    }
                    .into());
                }
                assignments.push(Assignment { index, value, span: span.clone() });
            }
        }
    }
    for (others, value, span) in remainders {
        assign_remainder(layout, others, value, span, &mut assignments)?;
    }
    Ok(assignments)
}

/// Applies the `value` of the last element of a simplex, which determines one of the `others` or
/// must agree with them.
fn assign_remainder(
    layout: &ParameterLayout,
    others: &[String],
    value: f64,
    span: Span,
    assignments: &mut Vec<Assignment>,
) -> Result<(), UsageError> {
    let (mut remainder, mut unassigned) = (1.0 - value, Vec::new());
    for index in
        others.iter().filter_map(|name| layout.find_by_name(name)).flatten().map(ParameterIndex)
    {
        match assignments.iter().find(|it| it.index == index) {
            Some(assignment) => remainder -= assignment.value,
            None => unassigned.push(index),
        }
    }
    match unassigned[..] {
        [] if remainder.abs() <= SIMPLEX_TOLERANCE => {}
        [index] => assignments.push(Assignment { index, value: remainder, span }),
        _ => return Err(UsageError::DependentElement { span }),
    }
    Ok(())
}

impl Assignment {
    pub fn check_domain(
        &self,
        model: &CheckedModel,
        layout: &ParameterLayout,
        variables: &[DecisionVariable],
    ) -> Result<(), UsageError> {
        if variables[self.index].contains(self.value) {
            return Ok(());
        }
        let declared = &model.parameters[layout.get_declared_parameter(self.index).0].name;
        let domain = if layout.is_coefficient(self.index) {
            "the finite numbers".into()
        } else {
            get_declaration_text(declared)
        };
        Err(UsageError::OutsideDomain { value: self.value, domain, span: self.span.clone() })
    }
}

impl Restrictions {
    pub fn parse_fixed(
        model: &CheckedModel,
        layout: &Arc<ParameterLayout>,
        variables: &[DecisionVariable],
        texts: &[String],
    ) -> Result<Restrictions, Error> {
        let mut restrictions = Restrictions::default();
        for assignment in parse_assignments(model, layout, texts, OptionName::Fix.origin())? {
            assignment.check_domain(model, layout, variables)?;
            restrictions.fix_parameter(assignment.index, assignment.value, layout);
        }
        let fixed: Vec<_> = restrictions.fixed_values.iter().map(|fixed| fixed.0).collect();
        restrictions.dropped = layout.resolve_aliases(&fixed)?;
        for index in restrictions.dropped.clone() {
            restrictions.fix_parameter(index, 0.0, layout);
        }
        Ok(restrictions)
    }

    pub fn is_fixed(&self, index: ParameterIndex) -> bool {
        self.fixed_values.iter().any(|(fixed, _)| *fixed == index)
    }

    pub fn fix_parameter(
        &mut self,
        index: ParameterIndex,
        value: f64,
        layout: &Arc<ParameterLayout>,
    ) {
        if self.is_fixed(index) {
            return;
        }
        match layout.standardize_fixed_value(index, value) {
            Some(standardized) => self.fix_variable(index, value, standardized),
            None => {
                self.fixed_values.push((index, value));
                self.rank += 1;
                self.equality_constraints
                    .push((ParameterFunction::from_parameter(index, layout), value));
            }
        }
    }

    /// Fixes a parameter whose `value` depends on no other variable than its `standardized` one.
    pub fn fix_variable(&mut self, index: ParameterIndex, value: f64, standardized: f64) {
        self.fixed_values.push((index, value));
        self.rank += 1;
        self.fixed_variables.push((index.0, standardized));
    }

    /// Constrains the optimiser to `function` = `value`, in a well-conditioned form.
    pub fn add_constraint(&mut self, function: &ParameterFunction, value: f64) {
        let equation = precondition_equation(&(function.formula() - value));
        self.equality_constraints.push((function.with_formula(&equation), 0.0));
    }

    /// These restrictions and those of a hypothesis, and the number of equations in the hypothesis.
    pub fn with_hypothesis(
        &self,
        model: &CheckedModel,
        data: &Dataset,
        variables: &[DecisionVariable],
        texts: &[impl AsRef<str>],
    ) -> Result<(Restrictions, usize), Error> {
        let (mut restrictions, mut builder, mut count) =
            (self.clone(), FunctionBuilder::new(model, data), 0);
        for text in texts {
            for equation in parse_equations("the hypothesis", text.as_ref())? {
                let formula = equation.into_residual();
                for residual in builder.resolver.resolve_scalar(&formula)? {
                    if !restrictions.try_fix(
                        &residual,
                        model,
                        &data.layout,
                        variables,
                        &formula.span,
                    )? {
                        let function = builder.build_function(&residual)?;
                        if function.parameters.len() > MAX_PARAMETERS {
                            data.layout.check_dense_size("a hypothesis about an average")?;
                        }
                        restrictions.add_constraint(&function, 0.0);
                        restrictions.equations.push(function);
                    }
                    count += 1;
                    if count > MAX_PARAMETERS {
                        data.layout.check_dense_size("a hypothesis about a whole factor")?;
                    }
                }
            }
        }
        Ok((restrictions, count))
    }

    /// Applies an equation that fixes at most one more parameter. Returns false for any other.
    fn try_fix(
        &mut self,
        residual: &Expr,
        model: &CheckedModel,
        layout: &Arc<ParameterLayout>,
        variables: &[DecisionVariable],
        span: &Span,
    ) -> Result<bool, UsageError> {
        let substitute_fixed = |leaf| {
            self.fixed_values
                .iter()
                .find(|(index, _)| leaf == Leaf::Estimate(*index))
                .map(|(_, value)| Expr::from(*value))
        };
        let reduced = residual.substitute(substitute_fixed);
        if let Some(violation) = reduced.as_constant() {
            return if violation.abs() < 1e-12 {
                Ok(true)
            } else {
                Err(UsageError::Contradiction { span: span.clone() })
            };
        }
        if let [leaf @ Leaf::Estimate(index)] = reduced.collect_leaves()[..]
            && let Some(value) = reduced
                .as_affine_in(&Expr::leaf(leaf, Interval::ANY))
                .and_then(|line| line.root().as_constant())
        {
            let variable = &variables[index];
            let bound_sign = [-1.0, 1.0]
                .into_iter()
                .find(|&sign| variable.get_bound(sign).value == value && !variable.is_linear());
            if bound_sign.is_none() {
                Assignment { index, value, span: span.clone() }
                    .check_domain(model, layout, variables)?;
            }
            self.fix_parameter(index, value, layout);
            if let (Some(sign), Some(fixed)) =
                (bound_sign.filter(|_| value.is_infinite()), self.fixed_variables.last_mut())
            {
                fixed.1 = variable
                    .apply_step(variable.hints.nominal_value, sign * INFINITE_NULL_DISTANCE);
            }
            return Ok(true);
        }
        Ok(false)
    }
}
