# Blue is good, ochre warns and wine is bad: no state depends on telling red from green.
dark: false
background: "#fcfcfa"
surface: "#f0f0ec"
border: "#c9cbd0"
selection: "#e2eaf8"
text: "#1f2430"
muted: "#565c69"
faint: "#858a96"
accent: "#2a3f8f"
info: "#56666a"
good: "#0a55d6"
warn: "#856200"
bad: "#7a0c2e"
