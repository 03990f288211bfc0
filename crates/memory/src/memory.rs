//! The memory type, its accessors and its lazily computed caches.

use std::sync::OnceLock;

use ceilnet_array::{Array, Values};
use ceilnet_compute::{Cancelled, get_or_compute, max_level, try_get_or_compute};
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{Graded, Level, Network};
use ceilnet_matcher::{Index, Matcher};
use ceilnet_training::{Model, Patterns};

use crate::batch::Batch;
use crate::cue::PreparedCues;
use crate::encoding::ValueEncoding;
use crate::error::Error;
use crate::header::MemoryHeader;
use crate::lookup::Lookup;
use crate::model_cache::ModelCache;
use crate::options::Options;
use crate::renderer::Renderer;
use crate::rule::Rule;
use crate::shape::Shape;

/// An associative memory: stored patterns, and the network or matcher that recalls them.
///
/// Training is lazy, so [`add`](Self::add) and [`forget`](Self::forget) don't train. Create a
/// memory with [`store`](Self::store) or [`of`](Self::of).
#[derive(Clone, Debug)]
pub struct Memory {
    pub(crate) header: MemoryHeader,
    pub(crate) levels: Vec<Level>,
    /// Caches [`MemoryHeader::has_originals`], which every recall needs.
    pub(crate) has_originals: bool,
    pub(crate) model_cache: ModelCache,
    pub(crate) lookup: OnceLock<Lookup>,
    pub(crate) matcher: OnceLock<Matcher>,
    pub(crate) merged_pairs: Vec<[usize; 2]>,
}

impl Memory {
    /// Rebuilds a memory from its [`header`](Self::header), its [`levels`](Self::levels) and
    /// optionally its [`network`](Self::network), which avoids training.
    ///
    /// # Errors
    /// If `header` is invalid, or `levels` or `network` doesn't match it.
    pub fn from_parts(
        header: MemoryHeader,
        levels: Vec<Level>,
        network: Option<Network>,
    ) -> Result<Self, Error> {
        header.validate()?;
        let memory = Self::from_untrained(header, levels);
        let (neuron_count, resolution) = (memory.shape().neuron_count(), memory.resolution());
        if memory.levels.len() != memory.pattern_count() * neuron_count
            || max_level(&memory.levels) > resolution
        {
            return Err(Error::Inconsistent("the patterns don't match the header"));
        }
        match network {
            None => Ok(memory),
            Some(network)
                if (network.neurons(), network.resolution()) == (neuron_count, resolution) =>
            {
                Ok(Self { model_cache: ModelCache::from_model(Model::new(network)), ..memory })
            }
            Some(_) => Err(Error::Inconsistent("the weights don't match the patterns")),
        }
    }

    /// Returns the matcher's serialized search index, computing it if necessary.
    ///
    /// # Errors
    /// If indexing is cancelled.
    pub fn matcher_index(&self) -> Result<Index, Error> {
        Ok(self.matcher()?.to_index())
    }

    /// Attaches the result of [`matcher_index`](Self::matcher_index), to avoid recomputing it.
    ///
    /// # Errors
    /// If the lengths in `index` don't match the patterns.
    pub fn with_matcher_index(self, index: &Index) -> Result<Self, Error> {
        let matcher = Matcher::from_index(
            index,
            self.pattern_count(),
            self.shape().into(),
            self.resolution(),
        );
        let matcher = matcher.ok_or(Error::Inconsistent("the index doesn't match the patterns"))?;
        Ok(Self { matcher: matcher.into(), ..self })
    }

    /// Trains the network, or builds the matcher's index, now instead of at the first recall.
    ///
    /// # Errors
    /// If the rule fails, for example because the weights overflow, or if training is cancelled.
    pub fn train(&self) -> Result<(), Error> {
        match self.rule() {
            Rule::Matcher => _ = self.matcher()?,
            Rule::Storage(_) => _ = self.lookup(),
        }
        self.model().map(drop)
    }

    /// Returns the index pairs of different patterns that the last store or edit made equal,
    /// through the `levels`, `resize` or `gray` option.
    pub fn merged_pairs(&self) -> &[[usize; 2]] {
        &self.merged_pairs
    }

    /// Returns a warning about the [`merged_pairs`](Self::merged_pairs), if there are any.
    pub fn merge_warning(&self) -> Option<String> {
        let [a, b] = self.merged_pairs.first()?.map(|index| self.pattern_name(index));
        Some(format!(
            "{a:?} and {b:?} differ, but are alike after quantisation, resizing or grayscale conversion; {} of the patterns now equal an earlier one",
            self.merged_pairs.len()
        ))
    }

    /// Returns the options with which the patterns were stored.
    pub fn options(&self) -> &Options {
        &self.header.options
    }

    /// Returns the rule that stores and recalls the patterns.
    pub fn rule(&self) -> &Rule {
        &self.header.options.rule
    }

    /// Returns the number of stored patterns, P.
    pub fn pattern_count(&self) -> usize {
        self.header.patterns.len()
    }

    /// Returns the shape of one pattern.
    pub fn shape(&self) -> Shape {
        self.header.shape
    }

    /// Returns the highest level, K. Levels are in `0..=K`.
    pub fn resolution(&self) -> Level {
        self.header.quantizer.resolution
    }

    /// Returns the range and type of the values that the levels represent.
    pub fn value_encoding(&self) -> ValueEncoding {
        self.header.quantizer.encoding
    }

    /// Returns the patterns' names, in storage order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.header.patterns.iter().map(|entry| entry.name.as_str())
    }

    /// Returns the name of the pattern at `index`.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn pattern_name(&self, index: usize) -> &str {
        &self.header.patterns[index].name
    }

    /// Returns everything except the levels and weights.
    pub fn header(&self) -> &MemoryHeader {
        &self.header
    }

    /// Returns the concatenated levels of the patterns.
    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// Converts `cues` to this memory's shape and quantises them. Returns the concatenated levels.
    ///
    /// # Errors
    /// As for [`recall`](Self::recall).
    pub fn encode_cues(&self, cues: &Batch<'_>) -> Result<Vec<Level>, Error> {
        let cues = PreparedCues::new(cues, None, self.shape(), &self.header.quantizer)?;
        Ok((0..cues.pattern_count()).flat_map(|index| cues.to_input(index).levels).collect())
    }

    /// Converts the concatenated `levels` of some patterns to states of the
    /// [`network`](Self::network). A state equals its levels unless the rule adds auxiliary
    /// neurons.
    ///
    /// # Errors
    /// As for [`train`](Self::train).
    pub fn to_network_states(&self, levels: &[Level]) -> Result<Vec<Vec<Level>>, Error> {
        let model = self.model()?;
        let state = |levels: &[Level]| {
            model.and_then(|model| model.encode_pattern(levels)).unwrap_or_else(|| levels.into())
        };
        Ok(levels.chunks_exact(self.shape().neuron_count()).map(state).collect())
    }

    /// Returns the values that `levels` represent in the memory's value encoding.
    pub fn decode_levels(&self, levels: &[Level]) -> Values<'static> {
        self.header.quantizer.dequantize_levels(levels, self.value_encoding().dtype())
    }

    /// Returns the levels of the pattern at `index`.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn pattern_levels(&self, index: usize) -> &[Level] {
        &self.levels[index * self.shape().neuron_count()..][..self.shape().neuron_count()]
    }

    /// Converts one pattern's `levels` to an 8- or 16-bit image. A vector is reshaped to be nearly
    /// square.
    ///
    /// # Panics
    /// If the length of `levels` is not that of a pattern.
    pub fn render_image(&self, levels: &[Level]) -> Array<'static> {
        self.renderer().render_state(levels, None)
    }

    /// Returns a renderer of this memory's states, which later edits don't affect.
    pub fn renderer(&self) -> Renderer {
        Renderer { shape: self.shape(), quantizer: self.header.quantizer.clone() }
    }

    /// Renders the levels of the pattern at `index`, in grayscale if it was stored so.
    /// [`pattern_image`](Self::pattern_image) returns an image exactly as it was given.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn original_image(&self, index: usize) -> Array<'static> {
        let image = self.render_image(self.pattern_levels(index));
        if self.header.patterns[index].colour { image } else { image.gray() }
    }

    /// Returns the trained network of ceiling neurons, or `None` if the rule has no such network.
    ///
    /// # Errors
    /// As for [`train`](Self::train).
    pub fn network(&self) -> Result<Option<&Network>, Error> {
        Ok(self.model()?.and_then(Model::network))
    }

    /// Returns the trained Brain-State-in-a-Box network, or `None` under any other rule. Its states
    /// are from -1 to 1, and two-level patterns are its corners.
    ///
    /// # Errors
    /// As for [`train`](Self::train).
    pub fn bsb_network(&self) -> Result<Option<&Network<Graded>>, Error> {
        Ok(self.model()?.filter(|_| self.rule().accepts_real_patterns()).and_then(Model::network))
    }

    /// Returns the dense weight matrix of the trained network.
    ///
    /// # Errors
    /// As for [`train`](Self::train), if the rule has no real pairwise weights, or if the matrix
    /// would exceed the size limit.
    pub fn weights(&self) -> Result<DMatrix<f64>, Error> {
        let coupling = self.model()?.and_then(Model::coupling);
        Ok(coupling.ok_or_else(|| Error::NotPairwise(self.rule().to_string()))?.to_matrix()?)
    }

    /// Returns the trained model, or `None` for [`Rule::Matcher`].
    ///
    /// # Errors
    /// As for [`train`](Self::train).
    pub fn model(&self) -> Result<Option<&Model>, Error> {
        let Some(rule) = self.rule().storage_rule() else { return Ok(None) };
        let patterns =
            || Patterns::new(&self.levels, self.shape().neuron_count(), self.resolution());
        let model = self.model_cache.get_or_train(|outdated| {
            Ok(match outdated {
                // An edit records only the levels of removed patterns, so it can't undo their terms.
                _ if self.header.has_real_patterns() => {
                    drop(outdated);
                    rule.train_on_reals(&self.to_real_patterns(0..self.pattern_count())?)?
                }
                Some((model, edit)) => rule.update(model, &edit, &patterns()?)?,
                None => rule.train(&patterns()?)?,
            })
        });
        model.map(Some)
    }

    pub(crate) fn lookup(&self) -> &Lookup {
        get_or_compute(&self.lookup, || {
            let mut lookup = Lookup::default();
            lookup.extend(&self.levels, self.shape().neuron_count());
            lookup
        })
    }

    pub(crate) fn matcher(&self) -> Result<&Matcher, Cancelled> {
        try_get_or_compute(&self.matcher, || {
            Matcher::try_new(&self.levels, self.shape().into(), self.resolution())
        })
    }

    pub(crate) fn reshape_to_patterns<'a>(&self, values: Values<'a>) -> Array<'a> {
        let axes = [vec![values.len() / self.shape().neuron_count()], self.shape().axes()].concat();
        Array::new(&axes, values).expect("the values are complete patterns")
    }

    pub(crate) fn from_untrained(header: MemoryHeader, levels: Vec<Level>) -> Self {
        let (model_cache, lookup, matcher, merged_pairs) = Default::default();
        Self {
            has_originals: header.has_originals(),
            header,
            levels,
            model_cache,
            lookup,
            matcher,
            merged_pairs,
        }
    }
}
