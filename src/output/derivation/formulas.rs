//! Differentiates, simplifies and prints a model's formulas.

use std::collections::HashMap;

use super::fragments::FragmentId;
use super::printer::Printer;
use super::source::DerivationSource;
use crate::expr::{Derivatives, Leaf, upper_triangle_indices};
use crate::model::CheckedModel;
use crate::symbolic::find_sufficient_statistics;

/// With more parameters the Hessian has over a thousand entries, and is omitted.
const MAX_HESSIAN_PARAMETERS: usize = 44;

/// The formulas for one row, in the model language.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derivation {
    /// The model's name.
    pub model: String,
    /// The differentiation variables: each parameter, or its linear predictor if it is regressed.
    pub parameters: Vec<String>,
    /// The log-likelihood.
    pub loglik: String,
    /// Conditions that tie the data to the parameters. Where one fails the likelihood is zero.
    pub support: Vec<String>,
    /// The first derivatives.
    pub score: Vec<String>,
    /// The second derivatives, by rows; empty if there are too many to read, or for a recursion.
    pub hessian: Vec<Vec<String>>,
    /// The names that the formulas use, and what they stand for.
    pub definitions: Vec<(String, String)>,
    /// Statistics of the sample that, with its size, are sufficient; empty if none were found.
    pub sufficient: Vec<String>,
    /// What a reader of the formulas should know.
    pub notes: Vec<String>,
}

impl Derivation {
    pub(crate) fn new(model: &CheckedModel) -> Derivation {
        let mut source = DerivationSource::new(model);
        let (leaves, log) = (model.get_parameter_leaves(), source.log_likelihood.clone());
        let derivatives = match leaves.len() <= MAX_HESSIAN_PARAMETERS {
            _ if !source.recursion.is_empty() => Derivatives {
                gradient: source.recursion.compute_gradient(&log),
                hessian: Vec::new(),
                value: log,
            },
            true => log.compute_derivatives(&leaves),
            false => Derivatives {
                gradient: log.compute_gradient(&leaves),
                hessian: Vec::new(),
                value: log,
            },
        };
        let mut statistics_converter = source.create_converter(model);
        let statistics = find_sufficient_statistics(
            &derivatives.value,
            &source.support_slacks,
            &mut statistics_converter,
        );
        let mut converter = source.create_converter(model);
        converter.intern_groups(&derivatives.value);
        converter.clear_cache();
        let named: HashMap<_, _> = (source.definitions.iter())
            .filter_map(|(name, formula)| Some((name, converter.define_symbol(name, formula)?)))
            .collect();
        converter.intern_groups(&derivatives.value);
        for score in &derivatives.gradient {
            converter.convert(score);
        }
        derivatives.gradient.iter().for_each(|score| converter.intern_groups(score));
        let sums: Vec<_> = derivatives.into_vec().iter().map(|f| converter.convert(f)).collect();
        let slacks: Vec<_> =
            source.support_slacks.iter().map(|slack| converter.convert(slack)).collect();

        let recursions: Vec<_> = source
            .recursion_definitions
            .iter()
            .map(|it| it.convert_operands(|operand| converter.convert(operand)))
            .collect();
        let columns = converter.leaves.iter().filter(|(leaf, _)| matches!(leaf, Leaf::Column(_)));
        let counts = columns
            .filter(|_| model.distribution.is_discrete())
            .filter_map(|(_, sum)| sum.as_atom())
            .collect();
        let mut printer = Printer::new(converter.simplifier, counts);
        let formulas: Vec<FragmentId> = sums.iter().map(|sum| printer.print_sum(sum)).collect();
        let recursions: Vec<(FragmentId, String)> =
            recursions.into_iter().map(|it| (it.print_call(&mut printer), it.name)).collect();
        let mut support = Vec::new();
        for slack in &slacks {
            let condition = printer.algebra.make_nonnegative_condition(slack);
            support.push(printer.print_condition(&condition));
        }
        let mut used: HashMap<String, FragmentId> = HashMap::new();
        while let Some(name) = printer.used_definitions.pop() {
            if let (Some(value), false) = (named.get(&name), used.contains_key(&name)) {
                used.insert(name, printer.print_sum(value));
            }
        }
        // Statistics are printed without the model's definitions, but share the fragments.
        let mut printer = printer.with_algebra(statistics_converter.simplifier);
        let mut sufficient = Vec::new();
        for (function, argument) in
            statistics.filter(|_| model.has_independent_rows()).unwrap_or_default()
        {
            let argument = printer.print_sum(&argument);
            sufficient.push(printer.fragments.add_call(function, &[argument]));
        }

        let model_definitions: Vec<(FragmentId, String)> = (source.definitions.iter())
            .filter_map(|(name, _)| Some((*used.get(name)?, name.clone())))
            .chain(recursions)
            .collect();
        let mut roots = [&formulas[..], &support, &sufficient].concat();
        roots.extend(model_definitions.iter().map(|(value, _)| value));
        let rendered = printer.fragments.render(&roots, || source.names.generate_numbered());
        let get_texts = |fragments: &[FragmentId]| -> Vec<String> {
            fragments.iter().map(|fragment| rendered.get_text(*fragment).to_owned()).collect()
        };
        let definitions = model_definitions.iter().chain(&rendered.names);
        let definitions =
            definitions.map(|(value, name)| (name.clone(), rendered.get_text(*value).to_owned()));
        let (score, hessian) = formulas[1..].split_at(leaves.len());
        Derivation {
            model: model.name.clone(),
            loglik: rendered.get_text(formulas[0]).to_owned(),
            support: get_texts(&support),
            score: get_texts(score),
            hessian: expand_upper_triangle(leaves.len(), get_texts(hessian)),
            definitions: definitions.collect(),
            sufficient: get_texts(&sufficient),
            notes: source.collect_notes(model, &printer.used_functions, hessian.is_empty()),
            parameters: source.parameters,
        }
    }
}

fn expand_upper_triangle(size: usize, upper: Vec<String>) -> Vec<Vec<String>> {
    let mut matrix = vec![vec![String::new(); size]; if upper.is_empty() { 0 } else { size }];
    for ((i, j), entry) in upper_triangle_indices(size).zip(upper) {
        matrix[j][i].clone_from(&entry);
        matrix[i][j] = entry;
    }
    matrix
}
