package report

import (
	"image/color"
	"io"
	"math"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// LatencyBudget is the p99 that an open-loop rate must stay under.
const LatencyBudget = 2 * time.Millisecond

const panelWidth, panelHeight = 360, 300

// WriteSVG draws latency against throughput, a panel for each shape. The report
// must have a curve.
func (r *Report) WriteSVG(w io.Writer) error {
	var shapes []string
	for _, curve := range r.Curves {
		if !slices.Contains(shapes, curve.Shape) {
			shapes = append(shapes, curve.Shape)
		}
	}
	svg := vgsvg.New(vg.Length(panelWidth*len(shapes)), panelHeight)
	canvas := draw.New(svg)
	canvas.SetColor(color.White) // or the axes vanish on a dark page
	canvas.Fill(canvas.Path())
	tiles := draw.Tiles{Rows: 1, Cols: len(shapes), PadX: 20, PadTop: 8, PadBottom: 8, PadLeft: 8, PadRight: 16}
	for i, shape := range shapes {
		panel, err := r.panel(shape)
		if err != nil {
			return err
		}
		panel.Draw(tiles.At(canvas, i, 0))
	}
	_, err := svg.WriteTo(w)
	return err
}

func (r *Report) panel(shape string) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = shape, "checks decided by the server", "latency from the intended send time"
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	p.X.Tick.Marker, p.Y.Tick.Marker = logTicks(PerSecond), logTicks(Nanoseconds)
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.Padding = true, true, 6, 2
	for _, f := range []*font.Font{
		&p.Title.TextStyle.Font, &p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font,
		&p.X.Tick.Label.Font, &p.Y.Tick.Label.Font, &p.Legend.TextStyle.Font,
	} {
		f.Variant, f.Size = "Sans", 9
	}
	p.Title.TextStyle.Font.Size = 11

	colors := []color.Color{color.RGBA{0, 114, 178, 255}, color.RGBA{213, 94, 0, 255}, color.RGBA{0, 158, 115, 255}}
	for _, curve := range r.Curves {
		if curve.Shape != shape {
			continue
		}
		if err := addCurve(p, curve, colors[0]); err != nil {
			return nil, err
		}
		colors = append(colors[1:], colors[0])
	}
	budget := plotter.NewFunction(func(float64) float64 { return float64(LatencyBudget) })
	budget.Color, budget.Width = color.Gray{Y: 130}, 0.5
	p.Add(budget)
	p.Legend.Add(Nanoseconds.Format(float64(LatencyBudget)), budget)
	p.X.Min, p.X.Max = p.X.Min/1.2, p.X.Max*1.2
	p.Y.Min, p.Y.Max = min(p.Y.Min, float64(LatencyBudget))/1.5, max(p.Y.Max, float64(LatencyBudget))*1.5
	return p, nil
}

func addCurve(p *plot.Plot, curve *Curve, c color.Color) error {
	var p50, p99 plotter.XYs
	for _, point := range curve.Points {
		// A logarithmic axis has no zero.
		x := max(1, point.PerSecond.Median())
		p50 = append(p50, plotter.XY{X: x, Y: max(1, point.P50.Median())})
		p99 = append(p99, plotter.XY{X: x, Y: max(1, point.P99.Median())})
	}
	tail, dots, err := plotter.NewLinePoints(p99)
	if err != nil {
		return err
	}
	middle, err := plotter.NewLine(p50)
	if err != nil {
		return err
	}
	tail.Color, tail.Width = c, 1.5
	dots.Color, dots.Shape = c, draw.CircleGlyph{}
	middle.Color, middle.Dashes = c, []vg.Length{3, 2}
	p.Add(middle, tail, dots)
	p.Legend.Add(curve.Side+", p99", tail, dots)
	p.Legend.Add(curve.Side+", p50", middle)
	return nil
}

// logTicks marks every whole multiple of a power of ten, and labels 1 and 3.
func logTicks(unit Unit) plot.Ticker {
	return plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for power := math.Pow(10, math.Floor(math.Log10(low))); power <= high; power *= 10 {
			for multiple := 1.0; multiple < 10; multiple++ {
				tick := plot.Tick{Value: multiple * power}
				if multiple == 1 || multiple == 3 {
					tick.Label = unit.Format(tick.Value) + " " // room for a viewer's wider font
				}
				if low <= tick.Value && tick.Value <= high {
					ticks = append(ticks, tick)
				}
			}
		}
		return ticks
	})
}
