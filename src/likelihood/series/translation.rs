//! Translates a model's formulas into those of a recursion in the entries of the parameter vector.

use super::inputs::{InputLayout, OBSERVED_INPUT, WEIGHT_INPUT};
use crate::expr::{
    Binary, ColumnId, Expr, ExprMap, Interval, Leaf, ParameterIndex, ensure_sufficient_stack,
};
use crate::model::{CheckedModel, Lag, SeriesFunction};
use crate::recursion::{Jet, Pipeline, System, to_input, to_position, to_slot, to_total};

pub struct Translator<'a> {
    model: &'a CheckedModel,
    layout: &'a InputLayout,
    pub system: System,
    translated: ExprMap<Expr>,
    /// The slot of each lagged or summed formula.
    slots: ExprMap<usize>,
}

impl<'a> Translator<'a> {
    /// `latent_order` is the longest lag of a latent variable.
    pub fn new(
        model: &'a CheckedModel,
        layout: &'a InputLayout,
        latent_order: usize,
    ) -> Translator<'a> {
        let system = System {
            transient_length: layout.depths.latent_start + latent_order.max(1),
            unit_inputs: [WEIGHT_INPUT, OBSERVED_INPUT]
                .into_iter()
                .filter(|it| layout.is_present(*it))
                .collect(),
            ..System::default()
        };
        Translator {
            model,
            layout,
            system,
            translated: ExprMap::default(),
            slots: ExprMap::default(),
        }
    }

    /// Translates `leaf` to `value` from now on.
    pub fn define_leaf(&mut self, leaf: Leaf, value: Expr) {
        self.translated.insert(Expr::leaf(leaf, Interval::ANY), value);
    }

    /// The row's term of the log-likelihood, which is minus infinity where a constraint is violated.
    pub fn translate_log_likelihood(&mut self) -> Expr {
        let row = &self.model.row;
        let slacks = row.constraints.iter().map(|it| &it.slack).filter(|it| it.depends_on_row());
        let conditions: Vec<Expr> =
            slacks.chain(&row.latent_slacks).map(|it| Expr::from(0.0).less_equal(it)).collect();
        let guard = Expr::reduce_balanced(Binary::And, &conditions)
            .map(|all| all.select(0.0, f64::NEG_INFINITY));
        self.translate(&(&row.stabilized + guard.unwrap_or_else(|| 0.0.into())))
            * self.read_input(WEIGHT_INPUT, 1.0)
    }

    pub fn translate(&mut self, node: &Expr) -> Expr {
        if let Some(known) = self.translated.get(node) {
            return known.clone();
        }
        let with_range =
            |leaf: Expr| leaf.as_leaf().map_or(leaf, |leaf| Expr::leaf(leaf, node.range()));
        let translated = ensure_sufficient_stack(|| match node.as_leaf() {
            Some(Leaf::Param(id)) => with_range(to_estimate(self.layout.ranges[id.0].start)),
            Some(Leaf::Column(id)) => {
                with_range(self.read_input(self.layout.locate_column(id.0), f64::NAN))
            }
            Some(Leaf::Predictor(id)) => self.translate_predictor(id.0),
            Some(Leaf::Recursive(id)) => self.translate_recursive_input(id.0),
            Some(Leaf::Latent(_) | Leaf::LaggedLatent { .. }) => f64::NAN.into(),
            _ => {
                node.with_args(&node.args().iter().map(|it| self.translate(it)).collect::<Vec<_>>())
            }
        });
        self.translated.insert(node.clone(), translated.clone());
        translated
    }

    fn read_input(&self, input: usize, default: f64) -> Expr {
        if self.layout.is_present(input) { to_input(input) } else { default.into() }
    }

    fn translate_predictor(&mut self, parameter: usize) -> Expr {
        let to_term = |index| {
            to_estimate(index) * self.read_input(self.layout.locate_design_column(index), 1.0)
        };
        let terms = self.layout.ranges[parameter].clone().map(to_term);
        let predictor =
            terms.sum::<Expr>() + self.read_input(self.layout.locate_offset(parameter), 0.0);
        self.system.intermediates.push(predictor.clone());
        predictor
    }

    fn translate_recursive_input(&mut self, input: usize) -> Expr {
        let (model, depths) = (self.model, &self.layout.depths);
        // A filter's own inputs follow the model's, and are ready for evaluation.
        let start =
            depths.argument_starts.get(input).copied().filter(|_| input < self.layout.column_count);
        let prepare = |formula: &Expr| {
            start.map_or(formula.clone(), |_| model.apply_links(formula).stabilize())
        };
        let start = start.unwrap_or(0);
        match model.scope.inputs[input].source.get_series_function() {
            Some(SeriesFunction::Lag(Lag { argument, order, default })) => {
                let argument = prepare(argument);
                let slot = self.reserve_slot(&argument);
                let lagged = match argument.depends_on_row() {
                    true => to_slot(slot.0, *order),
                    false => self.translate(&argument),
                };
                let value = default.as_ref().map_or(lagged.clone(), |default| {
                    let default = self.translate(&prepare(default));
                    self.select_on_position(start + order, default, lagged)
                });
                // The argument may use this input, so it must be known first.
                self.define_leaf(Leaf::Recursive(ColumnId(input)), value.clone());
                self.fill_slot(slot, &argument);
                value
            }
            Some(SeriesFunction::Mean(argument)) => {
                let [total, count] =
                    [self.translate(&prepare(argument)), 1.0.into()].map(|summand| {
                        let slot = self.system.add_slot();
                        self.system.slots[slot] =
                            self.select_on_position(start, 0.0.into(), summand);
                        to_total(slot)
                    });
                total / count
            }
            Some(SeriesFunction::LatentStep) => to_position() - depths.latent_start as f64,
            Some(SeriesFunction::IsObserved) => self.read_input(OBSERVED_INPUT, 1.0),
            _ => f64::NAN.into(),
        }
    }

    /// The slot for a formula of the model, and whether it is new.
    fn reserve_slot(&mut self, formula: &Expr) -> (usize, bool) {
        let slot_count = self.system.slots.len();
        let slot = *self.slots.entry(formula.clone()).or_insert_with(|| self.system.add_slot());
        (slot, slot == slot_count)
    }

    fn fill_slot(&mut self, (slot, is_new): (usize, bool), formula: &Expr) {
        if is_new {
            self.system.slots[slot] = self.translate(formula);
        }
    }

    /// `early` before `position`, and `later` from there on.
    fn select_on_position(&mut self, position: usize, early: Expr, later: Expr) -> Expr {
        self.system.transient_length = self.system.transient_length.max(position);
        if position == 0 { later } else { to_position().less(position as f64).select(early, later) }
    }

    /// The derivatives of translated formulas, whose added inputs do not depend on the parameters.
    pub fn differentiate(&mut self, roots: &[Expr], with_hessian: bool) -> Vec<Jet> {
        self.system.differentiate(roots, &ExprMap::default(), with_hessian)
    }

    pub fn compile(&self, sums: &[Expr], row_outputs: &[Expr]) -> Pipeline {
        Pipeline::new(&self.system, sums, row_outputs)
    }
}

fn to_estimate(index: usize) -> Expr {
    Expr::leaf(Leaf::Estimate(ParameterIndex(index)), Interval::ANY)
}
