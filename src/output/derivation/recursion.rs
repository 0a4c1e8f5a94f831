//! The recursive inputs of a model, and the recursions that their first derivatives follow.

use super::fragments::{FragmentId, FragmentPart, Precedence};
use super::printer::Printer;
use crate::expr::{ColumnId, Expr, Interval, Leaf, ParameterIndex};
use crate::model::{CheckedModel, SeriesFunction, find_inputs};
use crate::symbolic::Sum;

pub struct RecursionSource {
    /// Each recursive input's leaf and definition.
    inputs: Vec<(Leaf, SeriesFunction)>,
    parameters: Vec<Leaf>,
    /// Whether each input depends on each parameter.
    is_dependent: Vec<Vec<bool>>,
}

/// A named lag or summary.
pub struct RecursionDefinition<T> {
    pub name: String,
    pub leaf: Leaf,
    function: &'static str,
    order: usize,
    /// The argument, and the default if there is one.
    operands: Vec<T>,
}

impl RecursionSource {
    /// `prepare` is applied to the operands of the inputs.
    pub fn new(model: &CheckedModel, prepare: impl Fn(&Expr) -> Expr) -> RecursionSource {
        let (indices, parameters) = (&model.series.recursive_inputs, model.get_parameter_leaves());
        let define = |&input: &usize| {
            let function = model.scope.inputs[input].source.get_series_function()?;
            Some((Leaf::Recursive(ColumnId(input)), function.map(&prepare)))
        };
        let inputs: Vec<(Leaf, SeriesFunction)> = indices.iter().filter_map(define).collect();
        let mut is_dependent = vec![vec![false; parameters.len()]; inputs.len()];
        for (index, (_, function)) in inputs.iter().enumerate().cycle().take(inputs.len().pow(2)) {
            for operand in function.iter_operands() {
                let read: Vec<usize> = find_inputs(operand)
                    .iter()
                    .filter_map(|it| indices.binary_search(it).ok())
                    .collect();
                for (parameter, leaf) in parameters.iter().enumerate() {
                    is_dependent[index][parameter] |= operand.contains_leaf(*leaf)
                        || read.iter().any(|&it| is_dependent[it][parameter]);
                }
            }
        }
        RecursionSource { inputs, parameters, is_dependent }
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// The leaf that stands for the derivative of an input in a parameter.
    fn get_sensitivity_leaf(&self, input: usize, parameter: usize) -> Leaf {
        Leaf::Estimate(ParameterIndex(input * self.parameters.len() + parameter))
    }

    /// The total derivative of `formula` in each parameter.
    pub fn compute_gradient(&self, formula: &Expr) -> Vec<Expr> {
        let partials: Vec<Expr> =
            self.inputs.iter().map(|it| formula.differentiate(it.0)).collect();
        let differentiate = |(parameter, leaf): (usize, &Leaf)| {
            let inputs = (0..partials.len()).filter(|&it| self.is_dependent[it][parameter]);
            let terms = inputs.map(|it| {
                &partials[it] * Expr::leaf(self.get_sensitivity_leaf(it, parameter), Interval::ANY)
            });
            formula.differentiate(*leaf) + terms.sum::<Expr>()
        };
        self.parameters.iter().enumerate().map(differentiate).collect()
    }

    /// Each input and then its derivatives. `parameter_names` are those of the derivation.
    pub fn list_definitions(
        &self,
        parameter_names: &[String],
        mut generate_name: impl FnMut(&str) -> String,
    ) -> Vec<RecursionDefinition<Expr>> {
        let mut definitions = Vec::new();
        for (index, (leaf, function)) in self.inputs.iter().enumerate() {
            let operands: Vec<Expr> = function.iter_operands().cloned().collect();
            let (function, order) = match function {
                SeriesFunction::Lag(lag) => ("lag", lag.order),
                SeriesFunction::Mean(_) => ("mean", 1),
                _ => ("row_index", 1),
            };
            let gradients: Vec<Vec<Expr>> =
                operands.iter().map(|it| self.compute_gradient(it)).collect();
            let name = generate_name(&format!("v{}", index + 1));
            definitions.push(RecursionDefinition {
                name: name.clone(),
                leaf: *leaf,
                function,
                order,
                operands,
            });
            for parameter in (0..self.parameters.len()).filter(|&it| self.is_dependent[index][it]) {
                definitions.push(RecursionDefinition {
                    name: generate_name(&format!(
                        "d{name}_d{}",
                        parameter_names[parameter].trim_matches('`')
                    )),
                    leaf: self.get_sensitivity_leaf(index, parameter),
                    operands: gradients
                        .iter()
                        .map(|gradient| gradient[parameter].clone())
                        .collect(),
                    function,
                    order,
                });
            }
        }
        definitions
    }
}

impl RecursionDefinition<Expr> {
    pub fn convert_operands(&self, convert: impl FnMut(&Expr) -> Sum) -> RecursionDefinition<Sum> {
        let RecursionDefinition { leaf, function, order, .. } = *self;
        RecursionDefinition {
            name: self.name.clone(),
            leaf,
            function,
            order,
            operands: self.operands.iter().map(convert).collect(),
        }
    }
}

impl RecursionDefinition<Sum> {
    pub fn print_call(&self, printer: &mut Printer) -> FragmentId {
        let mut pieces = vec![FragmentPart::Text(format!("{}(", self.function))];
        for (index, operand) in self.operands.iter().enumerate() {
            pieces.extend((index > 0).then(|| ", default = ".into()));
            pieces.push(FragmentPart::Child(printer.print_sum(operand), Precedence::Conditional));
            pieces.extend(
                (index == 0 && self.order > 1)
                    .then(|| FragmentPart::Text(format!(", {}", self.order))),
            );
        }
        pieces.push(")".into());
        printer.fragments.intern(Precedence::Atom, pieces)
    }
}
