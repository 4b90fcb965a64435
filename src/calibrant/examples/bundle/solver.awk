# A stand-in for a system code: drift flux in a boiling rod bundle. It has the shape of the
# TRACE/BFBT problem and none of its authority. Run it as: awk -f solver.awk bundle.inp

/^\*/ { next }
/nSensCoefs/ { sub(/.*nSensCoefs *= */, ""); announced = $1 + 0; next }
NF == 3 { cards++; mode[$1] = $2; coefficient[$1] = $3 }
NF == 4 { pressure = $1; mass_rate = $2 / 3.6; power = 1e3 * $3; subcooling = $4 }

# A closure law's value after its sensitivity card: 1 replaces it, 2 adds to it, 3 multiplies it.
function closure(id, value) {
    if (!(id in mode)) return value
    if (mode[id] == 1) return coefficient[id]
    return mode[id] == 2 ? value + coefficient[id] : value * coefficient[id]
}

# Densities in kg/m3 and enthalpies in kJ/kg, at p MPa.
function saturate(p) {
    liquid = 961 - 74 * p ^ 0.563
    vapour = 4.9 * p + 0.045 * p ^ 2
    enthalpy = 762 * p ^ 0.261
    latent = 2210 - 195 * p ^ 0.66
}

function void_percent(height,    heated, onset, shifted, width, quality, spread, drift, mixture) {
    saturate(pressure + (closure(1022, friction) + closure(1023, spacers)) * (LENGTH - height))
    heated = power * height / LENGTH / mass_rate - subcooling + outlet_enthalpy - enthalpy
    onset = 154 * power / HEATED_AREA / (mass_flux * latent) / (0.6 + closure(1008, 0.4))
    shifted = heated / latent + 0.3 * onset
    width = 0.012 * (0.4 + closure(1012, 0.6) + closure(1013, 2e-4))
    quality = (shifted + sqrt(shifted ^ 2 + width ^ 2)) / 2
    spread = 1 + 0.2 * (1 - sqrt(vapour / liquid)) / (0.6 + closure(1029, 0.4))
    drift = 0.188 * sqrt(9.81 * DIAMETER * (liquid - vapour) / vapour)
    drift /= sqrt(0.25 + closure(1028, 0.75) + closure(1024, 1e-3))
    mixture = quality + (1 - quality) * vapour / liquid
    return 100 * quality / (spread * mixture + vapour * drift / mass_flux)
}

# Five cards matter. Three (1013, 1023, 1024) are made faint, and the other 28 have no effect here.
END {
    if (cards != announced || !pressure) {
        print "input error: check nSensCoefs and the boundary conditions"
        exit 1
    }
    LENGTH = 3.708; DIAMETER = 0.013; FLOW_AREA = 9.78e-3; HEATED_AREA = 8.6  # m and m2
    mass_flux = mass_rate / FLOW_AREA
    saturate(pressure)
    outlet_enthalpy = enthalpy
    exit_quality = (power / mass_rate - subcooling) / latent
    friction = 0.03 / DIAMETER * mass_flux ^ 2 / (2e6 * liquid)  # MPa/m
    friction *= 1 + 0.3 * exit_quality * liquid / vapour
    spacers = 2e-4 * friction
    split("0.682 1.706 2.730 3.708", heights)
    for (level = 1; level <= 4; level++)
        printf "void%d = %.7E\n", level, void_percent(heights[level])
}
