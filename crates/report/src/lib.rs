//! Renders a plan as text or JSON.
