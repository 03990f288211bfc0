//! Potts neurons: one-hot rows, seen as variables that each choose one of several values.
//!
//! If a problem has no other rows, the shortest feasible chains are known in advance. A neuron
//! changes its value, or two neurons exchange values that only one neuron may have, as in a
//! permutation. Such an exchange can be rejected from a few fields, without building a chain.

use ceilnet_neuron::Level;

use crate::model::QuadraticModel;
use crate::weights::Weights;

/// No variable, and no label.
const NONE: u32 = u32::MAX;

/// A problem's binary variables as choices. Each belongs to one neuron, a row whose sum is 1, and
/// may have a label, another row whose sum is at most 1.
pub(super) struct PottsNeurons {
    /// Each variable's neuron and label. The labels are numbered after the neurons.
    groups: Vec<[u32; 2]>,
    neuron_count: usize,
    label_count: usize,
    /// For each neuron and each label, the variable that has both, or [`NONE`].
    choices: Vec<u32>,
    /// A lower bound on the weight between two variables of one row, and on zero.
    pub(super) min_inner_weight: f64,
    /// Whether no variable has a label, and each has few enough neighbours to eject its conflicts.
    pub(super) allows_ejections: bool,
}

impl PottsNeurons {
    /// Returns `None` unless every row is a neuron or a label, and every free variable a choice.
    pub(super) fn detect_in(model: &QuadraticModel) -> Option<Self> {
        let (rows, costs) = (&model.rows, &model.costs);
        (costs.max_level == 1 && rows.entry_count() > 0).then_some(())?;
        let (mut groups, mut counts) = (vec![[NONE; 2]; model.variable_count()], [0; 2]);
        for (row, &[lower, upper]) in rows.bounds.iter().enumerate() {
            let entries = rows.get_row(row);
            let is_unclaimed =
                |kind: usize| entries.iter().all(|&(i, _)| groups[i as usize][kind] == NONE);
            let kind = usize::from(lower != 1.0 || !is_unclaimed(0));
            if !entries.is_empty() {
                let is_exclusive = upper == 1.0 && entries.iter().all(|&(_, a)| a == 1.0);
                (is_exclusive && is_unclaimed(kind)).then_some(())?;
                entries.iter().for_each(|&(i, _)| groups[i as usize][kind] = counts[kind]);
                counts[kind] += 1;
            }
        }
        let [neuron_count, label_count] = counts.map(|count| count as usize);
        // The table of choices must stay linear in the size of the problem.
        (neuron_count * label_count <= 16 * groups.len()).then_some(())?;
        let mut choices = vec![NONE; neuron_count * label_count];
        for (variable, [neuron, label]) in groups.iter_mut().enumerate() {
            (*neuron != NONE || costs.neurons[variable].max_level == 0).then_some(())?;
            if *label != NONE {
                choices[*neuron as usize * label_count + *label as usize] = variable as u32;
                *label += counts[0];
            }
        }
        let shares_row =
            |i: usize, j: usize| groups[i].iter().zip(groups[j]).any(|(&a, b)| a == b && a != NONE);
        let inner_weights = (0..groups.len()).flat_map(|i| {
            let row = model.weights.list_row(i).into_iter();
            row.filter(move |&(j, _)| shares_row(i, j)).map(|(_, weight)| weight)
        });
        let min_inner_weight = inner_weights.fold(0.0, f64::min);
        let allows_ejections = label_count == 0 && matches!(model.weights, Weights::Sparse(_));
        Some(Self {
            groups,
            neuron_count,
            label_count,
            choices,
            min_inner_weight,
            allows_ejections,
        })
    }
}

/// The chosen variable of each neuron and label.
pub(super) struct PottsState<'a> {
    pub(super) neurons: &'a PottsNeurons,
    /// For each group, [`NONE`] XOR the complements of its variables at level 1. In a feasible state
    /// that is its chosen variable or [`NONE`], whatever states came before.
    holders: Vec<u32>,
}

/// A variable that falls to level 0, and the one that replaces it in its neuron.
pub(super) type Replacement = [usize; 2];

impl<'a> PottsState<'a> {
    pub(super) fn new(neurons: &'a PottsNeurons, levels: &[Level]) -> Self {
        let mut state =
            Self { neurons, holders: vec![NONE; neurons.neuron_count + neurons.label_count] };
        (0..levels.len()).filter(|&i| levels[i] == 1).for_each(|i| state.toggle_variable(i));
        state
    }

    pub(super) fn toggle_variable(&mut self, variable: usize) {
        for group in self.neurons.groups[variable].into_iter().filter(|&group| group != NONE) {
            self.holders[group as usize] ^= !(variable as u32);
        }
    }

    /// Returns the replacement that chooses `variable` in a feasible state, and the one by which
    /// another neuron gives up its label in exchange, if that is needed. Returns `None` if
    /// `variable` is already chosen, or if the exchange isn't possible.
    #[inline(always)]
    pub(super) fn find_exchange(
        &self,
        variable: usize,
    ) -> Option<(Replacement, Option<Replacement>)> {
        let PottsNeurons { groups, neuron_count, label_count, choices, .. } = self.neurons;
        let [neuron, label] = groups[variable];
        let previous = self.holders[neuron as usize];
        let other = self.holders.get(label as usize).map_or(NONE, |&holder| holder);
        (previous as usize != variable).then_some(())?;
        let first = [previous as usize, variable];
        if other == NONE || other == previous {
            return Some((first, None));
        }
        let ([other_neuron, _], [_, freed_label]) = (groups[other as usize], groups[first[0]]);
        (freed_label != NONE).then_some(())?;
        let choice =
            choices[other_neuron as usize * label_count + freed_label as usize - neuron_count];
        (choice != NONE).then_some((first, Some([other as usize, choice as usize])))
    }
}
