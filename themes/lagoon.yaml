# Deep teal, with sea green and coral.
dark: true
background: "#0b1d22"
surface: "#11292f"
border: "#27474f"
selection: "#163d47"
text: "#d3e7e6"
muted: "#8fb0b1"
faint: "#567a7e"
accent: "#5ad4c8"
info: "#86bdf2"
good: "#a2d983"
warn: "#f0cb72"
bad: "#ff9285"
