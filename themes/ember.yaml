# Warm and low in blue, for use at night.
dark: true
background: "#1b1613"
surface: "#261f1a"
border: "#463a31"
selection: "#3f3024"
text: "#eadbc6"
muted: "#b5a38d"
faint: "#7d6d5c"
accent: "#f2a65e"
info: "#8ec5bb"
good: "#b3c878"
warn: "#efd071"
bad: "#f98b80"
