//! The formulas of the Laplace approximation for a continuous latent series.
//!
//! A row's term j of the joint log-density reads a window of the latent values u, on their links'
//! scales. With the inverse S of the negative Hessian at the mode, and the adjoint v of the mode,
//! the approximation has the derivatives of the Lagrangian j + tr(S j_uu) / 2 + v'j_u.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use super::inputs::InputLayout;
use super::translation::Translator;
use crate::expr::{Expr, ExprMap, Leaf, upper_triangle_indices};
use crate::model::{
    CheckedModel, InputBuilder, Prior, SeriesFunction, match_latent, to_lagged_latent,
};
use crate::recursion::{Jet, Pipeline, System, to_input};

/// A model whose latent variables are in its formulas, ready for translation.
pub struct LaplaceModel {
    /// The original model with the inputs that `prior` uses.
    pub joint: CheckedModel,
    /// The model of the observation given the latent values, which are its last inputs.
    pub conditional: CheckedModel,
    prior: Expr,
    /// The variable and the lag of each value that a row reads.
    pub window: Vec<(usize, usize)>,
    /// Each variable as a function of its own leaf, which stands for its value on the link's scale.
    pub inverse_links: Vec<Expr>,
    log_jacobian: Expr,
    step: Expr,
    starts: Vec<Expr>,
}

/// The inputs that follow those of the data are the window of u, that of S, that of v, and that of
/// the derivative of u in each parameter.
pub struct LaplacePrograms {
    system: System,
    first_input: usize,
    window_size: usize,
    parameter_count: usize,
    /// j, then its gradient and the upper triangle of its Hessian in the window.
    derivatives: Vec<Expr>,
    /// Sums j, and outputs its derivatives.
    pub joint: Pipeline,
    /// Outputs the start value of each variable.
    pub start: Pipeline,
    sensitivities: OnceLock<Pipeline>,
    lagrangian: OnceLock<Pipeline>,
}

impl LaplaceModel {
    pub fn new(model: &CheckedModel) -> LaplaceModel {
        let (variables, mut builder) = (&model.latents.variables, InputBuilder::new(model));
        let to_leaf =
            |variable, lag| Expr::leaf(to_lagged_latent(variable, lag), crate::expr::Interval::ANY);
        let links = variables
            .iter()
            .enumerate()
            .map(|(index, it)| it.prior.apply_inverse_link(&to_leaf(index, 0)));
        let (inverse_links, log_jacobians): (Vec<Expr>, Vec<Expr>) = links.unzip();
        let get_log_density = |prior: &Prior| prior.distribution.build_guarded_log_density();
        let prior = variables.iter().map(|it| builder.select_prior(it, get_log_density)).sum();
        let get_start = |prior: &Prior| {
            let mean = prior.normal.as_ref().map(|form| form.mean.clone());
            mean.filter(|it| {
                it.collect_leaves().into_iter().all(|leaf| match_latent(leaf).is_none())
            })
        };
        let starts = variables.iter().map(|it| {
            get_start(it.initial.as_ref().unwrap_or(&it.prior)).unwrap_or_else(|| 0.0.into())
        });
        let orders = model.series.latent_orders.iter().enumerate();
        let window: Vec<_> = orders
            .flat_map(|(variable, &order)| (0..=order).map(move |lag| (variable, lag)))
            .collect();

        let (step, mut joint) = (
            builder.step.clone(),
            InputBuilder::new(model)
                .finish(model.distribution.clone(), model.row.unstabilized.clone()),
        );
        joint.row.latent_slacks.clone_from(&model.row.latent_slacks);
        let add_column =
            |_| builder.add_input("latent", SeriesFunction::LatentStep, crate::expr::Interval::ANY);
        let columns: Vec<Expr> = window.iter().map(add_column).collect();
        let condition = |formula: &Expr| {
            formula.substitute(|leaf| {
                Some(columns[window.iter().position(|it| Some(*it) == match_latent(leaf))?].clone())
            })
        };
        LaplaceModel {
            conditional: builder
                .finish(model.distribution.map(condition), condition(&model.row.stabilized)),
            joint,
            prior,
            inverse_links,
            log_jacobian: log_jacobians.into_iter().sum(),
            step,
            starts: starts.collect(),
            window,
        }
    }

    /// `formula` with each latent leaf standing for its value on the link's scale.
    pub fn apply_links(&self, formula: &Expr) -> Expr {
        formula.substitute(|leaf| {
            let (variable, lag) = match_latent(leaf)?;
            let variable_leaf = to_lagged_latent(variable, 0);
            Some(
                self.inverse_links[variable].rename_leaves(|it| {
                    (it == variable_leaf).then(|| to_lagged_latent(variable, lag))
                }),
            )
        })
    }
}

impl LaplacePrograms {
    pub fn new(model: &LaplaceModel, layout: &InputLayout) -> LaplacePrograms {
        let mut joint = model.joint.clone();
        joint.row.stabilized = model.apply_links(&joint.row.stabilized).stabilize();
        joint.row.latent_slacks.iter_mut().for_each(|slack| *slack = model.apply_links(slack));
        let latent_order = model.window.iter().map(|it| it.1).max().unwrap_or(0);
        let (mut translator, first_input) =
            (Translator::new(&joint, layout, latent_order), layout.input_count());
        let window: Vec<Expr> = (first_input..).take(model.window.len()).map(to_input).collect();
        for (&(variable, lag), value) in model.window.iter().zip(&window) {
            translator.define_leaf(to_lagged_latent(variable, lag), value.clone());
        }
        let mut prior = translator
            .translate(&(model.apply_links(&model.prior) + &model.log_jacobian).stabilize());
        if layout.depths.latent_start > 0 {
            // Standard normal values before the start of the latent series integrate to 1.
            let current = model.window.iter().zip(&window).filter(|it| it.0.1 == 0);
            let unused: Expr = current.map(|(_, value)| -0.5 * (value * value + TAU.ln())).sum();
            prior = translator.translate(&model.step).less(0.0).select(unused, prior);
        }
        let leaves: Vec<Leaf> = window.iter().filter_map(Expr::as_leaf).collect();
        let derivatives =
            (prior + translator.translate_log_likelihood()).compute_derivatives(&leaves).into_vec();
        let starts: Vec<Expr> =
            model.starts.iter().map(|start| translator.translate(start)).collect();
        LaplacePrograms {
            joint: translator.compile(&derivatives[..1], &derivatives[1..]),
            start: translator.compile(&[], &starts),
            system: translator.system,
            first_input,
            window_size: window.len(),
            parameter_count: layout.parameter_count(),
            derivatives,
            sensitivities: OnceLock::new(),
            lagrangian: OnceLock::new(),
        }
    }

    /// Whether the joint density is normal in the latent values, so that the approximation is exact.
    pub fn is_exact(&self) -> bool {
        let reads_window = |formula: &Expr| {
            self.list_inputs(0, self.window_size)
                .iter()
                .any(|it| formula.collect_nodes().contains(&it))
        };
        !self.get_hessian().iter().any(reads_window)
    }

    fn list_inputs(&self, offset: usize, count: usize) -> Vec<Expr> {
        (self.first_input + offset..).take(count).map(to_input).collect()
    }

    fn get_gradient(&self) -> &[Expr] {
        &self.derivatives[1..=self.window_size]
    }

    fn get_hessian(&self) -> &[Expr] {
        &self.derivatives[1 + self.window_size..]
    }

    /// tr(S j_uu) / 2
    fn build_trace(&self) -> Expr {
        let covariances = self.list_inputs(self.window_size, self.get_hessian().len());
        let entries = upper_triangle_indices(self.window_size)
            .zip(self.get_hessian().iter().zip(covariances));
        entries.map(|((i, j), (entry, covariance))| if i == j { 0.5 } else { 1.0 } * (covariance * entry)).sum()
    }

    fn build_lagrangian(&self) -> Expr {
        let adjoints = self.list_inputs(self.derivatives.len() - 1, self.window_size);
        let correction: Expr = adjoints.iter().zip(self.get_gradient()).map(|(a, b)| a * b).sum();
        &self.derivatives[0] + self.build_trace() + correction
    }

    /// Outputs the gradient in the window of the trace, and of the derivative of j in each parameter.
    pub fn get_sensitivities(&self) -> &Pipeline {
        self.sensitivities.get_or_init(|| {
            let mut system = self.system.clone();
            let jets = system.differentiate(self.get_gradient(), &ExprMap::default(), false);
            let gradients: Vec<_> =
                jets.iter().map(|jet| jet.to_dense_gradient(self.parameter_count)).collect();
            let mut outputs = self
                .build_trace()
                .compute_partials(&self.list_inputs(0, self.window_size), false)
                .gradient;
            outputs.extend(
                (0..self.parameter_count)
                    .flat_map(|i| gradients.iter().map(move |it| it[i].clone())),
            );
            Pipeline::new(&system, &[], &outputs)
        })
    }

    /// Sums the gradient and the Hessian of the Lagrangian along the mode, and outputs the derivative
    /// of j_uu along it in each parameter.
    pub fn get_lagrangian(&self) -> &Pipeline {
        self.lagrangian.get_or_init(|| {
            let (count, first_derivative) =
                (self.parameter_count, self.derivatives.len() - 1 + self.window_size);
            let create_jet = |index: usize| {
                let get_entry = |i| {
                    (
                        i,
                        to_input(
                            self.first_input + first_derivative + i * self.window_size + index,
                        ),
                    )
                };
                Jet { gradient: (0..count).map(get_entry).collect(), ..Jet::default() }
            };
            let input_jets = self
                .list_inputs(0, self.window_size)
                .into_iter()
                .zip((0..).map(create_jet))
                .collect();
            let mut system = self.system.clone();
            let jets = system.differentiate(
                &[&[self.build_lagrangian()], self.get_hessian()].concat(),
                &input_jets,
                true,
            );
            let gradients: Vec<_> = jets.iter().map(|jet| jet.to_dense_gradient(count)).collect();
            let outputs: Vec<Expr> = (0..count)
                .flat_map(|i| gradients[1..].iter().map(move |it| it[i].clone()))
                .collect();
            Pipeline::new(
                &system,
                &[gradients[0].clone(), jets[0].to_dense_hessian(count)].concat(),
                &outputs,
            )
        })
    }

    /// Outputs each row's part of the gradient. Only their sums over whole series are scores.
    pub fn compile_scores(&self) -> Pipeline {
        let mut system = self.system.clone();
        let jet =
            system.differentiate(&[self.build_lagrangian()], &ExprMap::default(), false).remove(0);
        Pipeline::new(&system, &[], &jet.to_dense_gradient(self.parameter_count))
    }
}
