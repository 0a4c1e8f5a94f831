//! Scans of the rows that propose where a frequency, a peak or a change point belongs.
//!
//! The expression graph shows which components a model has. Each scan reads what the best fit so
//! far leaves unexplained (`residuals`), in time nearly linear in the rows, and the optimizer
//! maximizes from the few positions that it proposes.

mod change_points;
mod frequencies;
mod peak_detection;
mod peaks;
mod periodogram;
mod residuals;
mod root_finding;
mod spectrum;
mod wave_detection;

use change_points::ChangePointScan;
use frequencies::FrequencyScan;
use peak_detection::{Peak, detect_peaks};
use peaks::PeakScan;
use wave_detection::{Wave, detect_waves};

use super::mixture::Mixture;
use super::scale_inference::ScaleEquations;
use crate::design::dataset::Dataset;
use crate::model::CheckedModel;
use crate::optimize::ProposalSource;

/// The components of a model that need a scan.
pub struct ScannedComponents {
    waves: Vec<Wave>,
    peaks: Vec<Peak>,
}

impl ScannedComponents {
    pub fn new(
        model: &CheckedModel,
        scale_equations: &ScaleEquations,
        mixture: Option<&Mixture>,
    ) -> ScannedComponents {
        let mut peaks = detect_peaks(model, scale_equations);
        // With no background, the mixture's own moves relocate the peaks.
        if mixture.is_some_and(|mixture| mixture.component_count() <= peaks.len()) {
            peaks.clear();
        }
        ScannedComponents { waves: detect_waves(model), peaks }
    }

    pub fn bind<'a>(
        &'a self,
        model: &'a CheckedModel,
        data: &'a Dataset<'a>,
    ) -> Vec<Box<dyn ProposalSource + 'a>> {
        let mut sources: Vec<Box<dyn ProposalSource>> = Vec::new();
        for scan in self.waves.iter().filter_map(|wave| FrequencyScan::new(wave, data)) {
            sources.push(Box::new(scan));
        }
        for peak in &self.peaks {
            sources.push(Box::new(PeakScan::new(peak, data)));
        }
        if !model.row.kinks.is_empty() {
            sources.push(Box::new(ChangePointScan::new(model, data)));
        }
        sources
    }
}
