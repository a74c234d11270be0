//! A chart for a paper: as wide as a column, with text of 8 points in a font that the file carries.

use std::sync::{Arc, LazyLock};

use svg2pdf::{
    ConversionOptions, PageOptions,
    usvg::{Options, Tree, fontdb::Database},
};

use super::Chart;

/// In the chart's own units, in which text is 12 high.
const WIDTH: f64 = 360.0;
/// The column of ACM's and USENIX's templates. IEEE's is a little wider.
const COLUMN_INCHES: f64 = 10.0 / 3.0;

static FONTS: LazyLock<Arc<Database>> = LazyLock::new(|| {
    let mut fonts = Database::new();
    for font in [dejavu::sans::regular(), dejavu::sans::bold()] {
        fonts.load_font_data(font.to_vec());
    }
    fonts.set_sans_serif_family("DejaVu Sans");
    Arc::new(fonts)
});

impl Chart {
    pub fn to_pdf(&self) -> Result<Vec<u8>, String> {
        let options = Options {
            fontdb: FONTS.clone(),
            ..Options::default()
        };
        let tree = Tree::from_str(&self.to_svg_of_width(WIDTH).0, &options);
        let tree = tree.map_err(|error| error.to_string())?;
        let page = PageOptions {
            dpi: (WIDTH / COLUMN_INCHES) as f32,
        };
        svg2pdf::to_pdf(&tree, ConversionOptions::default(), page).map_err(|it| it.to_string())
    }
}
